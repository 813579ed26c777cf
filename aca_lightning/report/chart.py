"""Strength against fidelity, as an SVG picture."""

from collections.abc import Mapping
from io import BytesIO
from typing import Any

from aca_lightning.report.tables import Results, black_box, success

_MARKERS = "osD^vP*X"


def strength_chart(runs: Mapping[str, Results]) -> bytes:
    """Each trial's black-box success with its interval, or its white-box success where it has no other."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "aca"}):
        figure = Figure(figsize=(9, 3.4))
        panels = figure.subplots(1, 2, sharey=True)
        handles: list[Any] = []
        names = []
        for run, results in runs.items():
            key, _ = success(results)
            means = black_box(results)
            for row in results["fidelity"]:
                trial = row["attack"], row["surrogate"]
                own = [r[key] for r in results["results"] if (r["attack"], r["surrogate"]) == trial]
                shown = means.get(trial) or own[0]
                value, low, high = (100 * (shown[part] or 0.0) for part in ("value", "low", "high"))
                for axes, measure, best in zip(panels, ("psnr", "ssim"), (50, 1), strict=True):
                    handle = axes.errorbar(
                        min(row[measure], best),
                        value,
                        [[value - low], [high - value]],
                        fmt=_MARKERS[len(handles) % len(_MARKERS)],
                        color=f"C{len(handles) % 10}",
                        markerfacecolor="white" if row["control"] else None,
                        capsize=3,
                    )
                handles.append(handle)
                where = f"{run}: " if len(runs) > 1 else ""
                names.append(
                    f" {where}{trial[0]}{'' if key == 'asr' else ' (targeted)'} on {trial[1]}"
                    + ("" if trial in means else " (white-box)")
                )
        for axes, label in zip(panels, ("Mean PSNR in dB (50 or more drawn at 50)", "Mean SSIM"), strict=True):
            axes.set(xlabel=label, ylim=(-3, 103))
            axes.margins(x=0.1)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
        panels[0].set_ylabel("Black-box success in %")
        figure.legend(handles, names, loc="upper center", bbox_to_anchor=(0.5, -0.06), frameon=False, fontsize=9)
        figure.savefig(file := BytesIO(), format="svg", bbox_inches="tight", metadata={"Date": None})
    return file.getvalue()
