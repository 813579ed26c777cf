"""The CSV files of a run. Names stay text when a spreadsheet opens them."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from aca_lightning.errors import loading
from aca_lightning.files import write_text

COLUMNS: dict[str, type] = {
    **dict.fromkeys(("id", "attack", "surrogate", "victim", "defense"), str),
    **dict.fromkeys(("label", "target", "clean_prediction", "prediction"), int),
    **dict.fromkeys(("psnr", "ssim"), float),
    **dict.fromkeys(("within_floor", "white_box", "control", "substitute"), bool),
    "image": str,
}
"""Any further column of `records.csv` is a perceptual score."""

TIMINGS: dict[str, type] = {
    **dict.fromkeys(("attack", "surrogate", "device", "precision"), str),
    "images": int,
    "seconds": float,
}

FORMULA = r"^(?=[=+\-@'\s])"
"""Matches before text that a spreadsheet might run, or that starts with our own escape."""


def write_table(path: Path, table: pd.DataFrame, columns: Mapping[str, type]) -> None:
    texts = [name for name, kind in columns.items() if kind is str]
    escaped = table.assign(**{n: table[n].astype(object).str.replace(FORMULA, "'", regex=True) for n in texts})
    write_text(path, escaped.to_csv(index=False, lineterminator="\r\n"))


def read_table(path: Path, columns: Mapping[str, type]) -> pd.DataFrame:
    with loading("table", path):
        header = pd.read_csv(path, nrows=0).columns
        gaps = {name: [""] for name in header if name not in columns}
        table = pd.read_csv(path, dtype=dict(columns), keep_default_na=False, na_values=gaps)
        return table.assign(**{n: table[n].str.removeprefix("'") for n, kind in columns.items() if kind is str})
