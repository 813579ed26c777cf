"""Every figure of a run, derived from its records."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from aca_lightning.metrics.outcomes import is_wrong
from aca_lightning.metrics.rates import rate
from aca_lightning.runs.records import COLUMNS

Row = dict[str, Any]
_TRIAL = ["attack", "surrogate"]


def _groups(records: pd.DataFrame, keys: list[str]) -> Iterator[tuple[Row, pd.DataFrame]]:
    for values, group in records.groupby(keys, sort=False):
        yield dict(zip(keys, values, strict=True)), group


def _results(records: pd.DataFrame) -> Iterator[Row]:
    for key, rows in _groups(records, [*_TRIAL, "victim", "defense"]):
        aimed = rows[rows.target >= 0]
        yield key | {
            "white_box": bool(rows.white_box.all()),
            "control": bool(rows.control.all()),
            "substitute": bool(rows.substitute.all()),
            "clean_acc": rate(rows.clean_correct),
            "clean_error": rate(rows.clean_wrong),
            "robust_acc": rate(rows.correct),
            "asr": rate(rows.wrong),
            "flip_rate": rate(rows.wrong[rows.clean_correct]),
            "targeted_success": rate(aimed.prediction == aimed.target),
            "no_prediction": int((~rows.correct & ~rows.wrong).sum()),
        }


def _black_box(records: pd.DataFrame) -> Iterator[Row]:
    for key, rows in _groups(records[~records.white_box], [*_TRIAL, "defense"]):
        by_image = rows.assign(hit=rows.prediction == rows.target).groupby("id")
        means = by_image[["wrong", "hit", "target"]].mean()
        yield key | {
            "victims": list(rows.victim.unique()),
            "asr": rate(means.wrong),
            "targeted_success": rate(means.hit[means.target >= 0]),
        }


def _worst_case(records: pd.DataFrame) -> Iterator[Row]:
    """An image falls if it was wrong to begin with, or if any attack fooled the victim inside the floor."""
    for key, rows in _groups(records[~records.control], ["victim", "defense"]):
        by_image = rows.assign(
            fell=rows.clean_wrong | (rows.wrong & rows.within_floor),
            held=rows.clean_correct & (rows.correct | ~rows.within_floor),
            outside=rows.wrong & ~rows.within_floor,
        ).groupby("id")
        fell = by_image.fell.any()
        yield key | {
            "attacks": list(rows.attack.unique()),
            "substitute": bool(rows.substitute.all()),
            "clean_acc": rate(by_image.clean_correct.all()),
            "robust_acc": rate(by_image.held.all()),
            "asr": rate(fell),
            "only_outside_floor": rate(by_image.outside.any() & ~fell),
        }


def _fidelity(records: pd.DataFrame, timings: pd.DataFrame, scores: list[str]) -> Iterator[Row]:
    spent = timings.groupby(_TRIAL)[["seconds", "images"]].sum()
    for key, rows in _groups(records, _TRIAL):
        images, trial = rows.drop_duplicates("image"), tuple(key.values())
        yield key | {
            "n": len(images),
            "control": bool(images.control.all()),
            **{name: float(images[name].mean()) for name in ("psnr", "ssim")},
            **{f"least_{name}": float(images[name].min()) for name in ("psnr", "ssim")},
            "scores": {name: float(images[name].mean()) for name in scores if images[name].notna().any()},
            "below_floor": rate((~images.within_floor).groupby(images.id).mean()),
            "seconds_per_image": (float(spent.seconds[trial] / spent.images[trial]) if trial in spent.index else None),
        }


def summarize(records: pd.DataFrame, timings: pd.DataFrame) -> dict[str, Any]:
    """The content of `results.json`. Rates are shares of 1."""
    scores = [name for name in records.columns if name not in COLUMNS]
    records = records.assign(
        clean_correct=records.clean_prediction == records.label,
        clean_wrong=is_wrong(records.clean_prediction, records.label),
        correct=records.prediction == records.label,
        wrong=is_wrong(records.prediction, records.label),
    )
    return {
        "n": int(records.id.nunique()),
        "results": list(_results(records)),
        "black_box": list(_black_box(records)),
        "worst_case": list(_worst_case(records)),
        "fidelity": list(_fidelity(records, timings, scores)),
    }
