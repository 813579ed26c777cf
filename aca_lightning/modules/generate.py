"""Adversarial images as a data set of their own."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from aca_lightning.data import Entry
from aca_lightning.errors import InputError
from aca_lightning.files import write_text
from aca_lightning.modules.transfer import TransferEvaluation
from aca_lightning.modules.trials import Trial
from aca_lightning.runs.records import FORMULA


class Generation(TransferEvaluation):
    """One attack on one surrogate. Writes `images/<id>.png` and `labels.csv`, whose labels count from 0."""

    def __init__(self, data: Any, *, out: str | Path, **settings: Any) -> None:
        super().__init__(data, out=out, metrics=(), **settings)
        if len(self.trials) != 1:
            raise InputError("Generation takes one attack and one surrogate. Join an ensemble as A+B.")

    def image_name(self, number: int, trial: Trial, entry: Entry) -> str:
        return f"images/{entry.id}.png"

    def _finish(self) -> dict[str, Any] | None:
        if (results := super()._finish()) is not None:
            rows = self.run.records().drop_duplicates("id")
            # "./" keeps a name such as "=1" a valid path, and plain text in a spreadsheet.
            names = [re.sub(FORMULA, "./", f"{image_id}.png") for image_id in rows.id]
            table = pd.DataFrame({"filename": names, "label": rows.label, "targeted_label": rows.target})
            write_text(self.run.path / "labels.csv", table.iloc[:, : 2 + self.targeted].to_csv(index=False))
        return results
