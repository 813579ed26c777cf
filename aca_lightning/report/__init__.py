"""Reports: one HTML page, and the same tables in Markdown, LaTeX and the terminal."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from aca_lightning.errors import InputError
from aca_lightning.files import write_text
from aca_lightning.metrics.outcomes import near_chance
from aca_lightning.metrics.summary import summarize
from aca_lightning.report import formats, tables
from aca_lightning.report.chart import strength_chart
from aca_lightning.report.gallery import exhibits
from aca_lightning.report.page import render_page
from aca_lightning.runs.folder import FORMAT_VERSION, RunFolder

__all__ = ["Report", "write_reports"]

_STAMP = "Written by aca-lightning, which replaces this file when it reports again."


def _warnings(results: dict[str, Any], info: dict[str, Any]) -> Iterator[str]:
    if missing := sum(row["no_prediction"] for row in results["results"]):
        yield f"{missing} outputs were NaN: neither correct nor a success."
    for row in results["fidelity"]:
        if not row["control"] and row["below_floor"]["value"] > 0.5:
            yield f"Most results of {row['attack']} lie outside the fidelity floor, so the worst case leaves them out."
    for row in results["worst_case"]:
        if row["defense"] != "none" and row["clean_acc"]["value"] <= near_chance(info["classes"]):
            yield f"{row['victim']} is near chance behind {row['defense']} even on clean images."


class Report:
    """The figures of one finished run, or of several side by side, derived anew from their records."""

    def __init__(self, runs: Sequence[RunFolder]) -> None:
        distinct = len({run.path.resolve().name for run in runs}) == len(runs)
        self.runs = {run.path.resolve().name if distinct else str(run.path): run for run in runs}
        self.results = {name: summarize(run.records(), run.timings()) for name, run in self.runs.items()}
        infos = {name: run.info() for name, run in self.runs.items()}
        self.notes = [self._within(name, note) for name, info in infos.items() for note in info["notes"]]
        self.notes += [
            self._within(name, note) for name in infos for note in _warnings(self.results[name], infos[name])
        ]
        if len({info["identity"]["pixels and labels"] for info in infos.values()}) > 1:
            self.notes.insert(0, "These runs used different images, sizes or labels. Compare them with care.")

        by_title: dict[str, dict[str, tables.Table]] = defaultdict(dict)
        for name, results in self.results.items():
            for table in (*tables.main_tables(results), tables.details(results)):
                by_title[table.title][f"{name} (n = {results['n']})"] = table
        merged = [
            tables.side_by_side(same) if len(self.runs) > 1 else next(iter(same.values())) for same in by_title.values()
        ]
        *self.tables, self.details = sorted(merged, key=lambda table: table.place)

    def _within(self, run: str, text: str) -> str:
        return f"{run}: {text}" if len(self.runs) > 1 else text

    def show(self) -> None:
        formats.show(self.tables, self.notes)

    def write(self, page: Path) -> None:
        """Write `page`, and the tables beside it with the endings `.md` and `.tex`."""
        galleries, provenance = defaultdict(list), {}
        for name, run in self.runs.items():
            for exhibit in exhibits(run):
                galleries[self._within(name, exhibit.trial)].append(exhibit)
            info, hardware = run.info(), run.timings()[["attack", "device", "precision"]].drop_duplicates()
            facts = {
                "hardware": hardware.to_dict("records"),
                "versions": info["versions"],
                **info["identity"],
            }
            provenance[name] = yaml.safe_dump(facts, sort_keys=False, allow_unicode=True)
        html = render_page(
            title=f"Robustness report: {', '.join(self.runs)}",
            notes=self.notes,
            tables=self.tables,
            details=self.details,
            chart=strength_chart(self.results),
            galleries=galleries,
            provenance=provenance,
        )
        texts = {
            page: f"{html}\n<!-- {_STAMP} -->\n",
            page.with_suffix(
                ".md"
            ): f"{formats.markdown([*self.tables, self.details], self.notes)}\n<!-- {_STAMP} -->\n",
            page.with_suffix(".tex"): f"{formats.latex(self.tables, self.notes)}% {_STAMP}\n",
        }
        for path in texts:
            if path.exists() and _STAMP.encode() not in path.read_bytes():
                raise InputError(f"{path} exists and is not one of our reports. Move it, or choose another --out.")
        for path, text in texts.items():
            write_text(path, text)


def write_reports(run: RunFolder) -> dict[str, Any]:
    """Write everything in a finished run's folder that derives from its records, and return the results."""
    report = Report([run])
    (results,) = report.results.values()
    results = {"format_version": FORMAT_VERSION, "notes": report.notes, **results}
    write_text(run.path / "results.json", json.dumps(results, indent=1) + "\n")
    report.write(run.path / "report.html")
    return results
