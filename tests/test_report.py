import csv
import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import STANDARD, photos, trainer
from scipy.stats import binomtest

from aca_lightning import InputError, TransferEvaluation
from aca_lightning.data.images import write_png
from aca_lightning.metrics.rates import rate
from aca_lightning.metrics.summary import summarize
from aca_lightning.runs.folder import RunFolder
from aca_lightning.runs.records import TIMINGS


@pytest.mark.parametrize(("hits", "n"), [(0, 7), (3, 7), (7, 7), (83, 100)])
def test_intervals_are_wilsons(hits, n):
    low, high = binomtest(hits, n).proportion_ci(method="wilson")
    assert rate([1] * hits + [0] * (n - hits)) == pytest.approx({"value": hits / n, "low": low, "high": high, "n": n})


def test_figures_worked_out_by_hand():
    """Four images of class 0. Victim v gets the last wrong when clean. -1 is a NaN output."""
    outcomes = {
        ("soft", "s"): [1, 1, 1, 1],
        ("soft", "v"): [1, 0, -1, 0],
        ("soft", "w"): [1, 1, 0, 0],
        ("harsh", "v"): [0, 2, 0, 2],  # Its second image is outside the floor.
        ("control", "v"): [1, 1, 1, 1],
    }
    rows = [
        {"id": str(i), "attack": attack, "surrogate": "s", "victim": victim, "defense": "none", "label": 0, "target": 2}
        | {"clean_prediction": int(victim == "v" and i == 3), "prediction": prediction, "psnr": 30.0 + i, "ssim": 0.9}
        | {"within_floor": (attack, i) != ("harsh", 1), "white_box": victim == "s", "control": attack == "control"}
        | {"substitute": False, "image": f"{attack}/{i}"}
        for (attack, victim), column in outcomes.items()
        for i, prediction in enumerate(column)
    ]
    timings = pd.DataFrame([["soft", "s", "cpu", "float32", 2, s] for s in (1.0, 3.0)], columns=list(TIMINGS))
    results = summarize(pd.DataFrame(rows), timings)

    def values(row, *keys):
        return [row[key]["value"] for key in keys]

    soft = results["results"][1]
    assert values(soft, "clean_acc", "robust_acc", "asr", "flip_rate") == [0.75, 0.5, 0.25, 1 / 3]
    assert (soft["flip_rate"]["n"], soft["no_prediction"]) == (3, 1)
    assert values(results["results"][3], "targeted_success") == [0.5]
    assert (results["black_box"][0]["asr"]["value"], results["black_box"][0]["asr"]["n"]) == (0.375, 4)
    assert values(results["worst_case"][1], "robust_acc", "asr", "only_outside_floor") == [0.25, 0.5, 0.25]
    assert [row["below_floor"]["value"] for row in results["fidelity"]] == [0, 0.25, 0]
    assert [row["seconds_per_image"] for row in results["fidelity"]] == [1.0, None, None]
    assert results["fidelity"][0]["psnr"] == 31.5


def test_names_stay_text_everywhere(tmp_path):
    ids, attack = ["=1+1", "'quoted", "007", "NA", "<i>&"], r"@<script>a_b|$x^$ \input ../.."
    for name, image in zip(ids, photos(5), strict=True):
        write_png(tmp_path / "data" / f"{name}.png", image)
    trainer().test(TransferEvaluation("data", attacks={attack: "fgsm"}, surrogates=STANDARD, metrics=[], out="run"))
    records = RunFolder("run").records()
    assert (set(records.id), set(records.attack)) == (set(ids), {attack})
    for name in ("records.csv", "timings.csv"):
        cells = [cell for row in csv.reader(Path("run", name).read_text().splitlines()) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
    page = Path("run/report.html").read_text()
    assert "<script>" not in page
    assert "&lt;i&gt;&amp;" in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert r"a\_b\textbar{}\$x\textasciicircum{}\$ \textbackslash{}input" in Path("run/report.tex").read_text()
    assert r"@\<script\>a_b\|\$x^\$" in Path("run/report.md").read_text()
    assert {path.name for path in tmp_path.iterdir()} == {"data", "run"}


def test_records_cannot_point_outside_their_run():
    with pytest.raises(InputError, match="outside the run folder"):
        RunFolder("run").file("../secret.png")
