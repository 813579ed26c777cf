"""Source, result and difference for the first images of a run, whatever became of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import torch
from PIL import Image
from torchvision.utils import make_grid

from aca_lightning.data import Classes
from aca_lightning.data.images import read_image, to_pil
from aca_lightning.metrics.outcomes import NO_PREDICTION, is_wrong
from aca_lightning.pixels import resize
from aca_lightning.runs.folder import RunFolder

GAIN = 4
_LARGEST_SIDE = 320
_MOST_EXHIBITS = 96


@dataclass(frozen=True)
class Verdict:
    victim: str
    clean: str
    attacked: str
    fooled: bool


@dataclass(frozen=True)
class Exhibit:
    """`pictures` is (3, C, H, W): the source, the result, and their difference times `GAIN` around grey."""

    trial: str
    id: str
    label: str
    target: str | None
    psnr: float
    ssim: float
    within_floor: bool
    pictures: torch.Tensor
    verdicts: list[Verdict]


def exhibits(run: RunFolder) -> Iterator[Exhibit]:
    records, classes = run.records(), Classes(run.info()["classes"], run.info()["class_names"])

    def name(index: int) -> str:
        return "NaN" if index == NO_PREDICTION else classes.name(index)

    trials = records.image.nunique() // records.id.nunique()
    first = records.id.unique()[: min(run.gallery_size, max(1, _MOST_EXHIBITS // trials))]
    for image, rows in records[records.id.isin(first)].groupby("image", sort=False):
        row = rows.iloc[0]
        files = run.file(f"sources/{row.id}.png"), run.file(image)
        if not all(file.is_file() for file in files):  # The pictures may have been deleted to save space.
            continue
        source, result = (read_image(file)[None] for file in files)
        scale = min(1.0, _LARGEST_SIDE / max(result.shape[-2:]))
        size = [max(1, round(side * scale)) for side in result.shape[-2:]]
        source, result = resize(source, size), resize(result, size)
        verdicts = [
            Verdict(r.victim, name(r.clean_prediction), name(r.prediction), is_wrong(r.prediction, r.label))
            for r in rows[rows.defense == row.defense].itertuples()
        ]
        yield Exhibit(
            f"{row.attack} on {row.surrogate}" + ("" if row.defense == "none" else f" behind {row.defense}"),
            row.id,
            name(row.label),
            name(row.target) if row.target >= 0 else None,
            row.psnr,
            row.ssim,
            bool(row.within_floor),
            torch.cat([source, result, 0.5 + GAIN * (result - source)]),
            verdicts,
        )


def contact_sheet(run: RunFolder) -> Image.Image:
    """The first exhibits as one picture, for loggers."""
    pictures = [resize(exhibit.pictures, 160) for exhibit in islice(exhibits(run), 16)]
    return to_pil(make_grid(torch.cat(pictures), nrow=6)) if pictures else Image.new("RGB", (1, 1))
