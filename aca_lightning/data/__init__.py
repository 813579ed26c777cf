"""Images and labels, from wherever users keep them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from torch import Tensor

from aca_lightning.data.classes import Classes
from aca_lightning.data.folders import load_folder, visible
from aca_lightning.data.huggingface import is_dataset_folder, open_split, read_table
from aca_lightning.data.images import from_pil
from aca_lightning.data.imageset import NO_LABEL, Entry, ImageSet
from aca_lightning.data.splits import are_splits, choose_split
from aca_lightning.errors import InputError
from aca_lightning.pixels import checked_pixels

__all__ = [
    "NO_LABEL",
    "PHOTOS",
    "Classes",
    "DataSource",
    "Entry",
    "ImageSet",
    "as_source",
    "open_images",
    "sample_image",
]

PHOTOS = Path(__file__).parent / "photos"


@dataclass(frozen=True)
class DataSource:
    """Where images come from, and which of them to use.

    Args:
        data: A folder of images, or a Hugging Face data set by id or folder. Default: bundled photographs.
        split: Its split or subfolder. Default: validation, else test; in training, train.
        labels: A label file, or "none" to ignore all labels. Default: the one in the folder.
        label_base: Whether the labels count from 0 or 1. Default: what their form implies.
        size: Resize every image to this many pixels square. Default: native sizes.
        offset: Skip this many images.
        limit: Use at most this many images.
    """

    data: str | None = None
    split: str | None = None
    labels: str | None = None
    label_base: Literal[0, 1] | None = None
    size: int | None = None
    offset: int = 0
    limit: int | None = None

    def check(self) -> None:
        """Fail now on what needs no model and no download to know."""
        source = Path(self.data or PHOTOS)
        is_hub_id = re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(self.data)) and not source.parent.exists()
        is_hub_id = is_hub_id and source.parent.name not in ("data", "runs")  # the recipes' own folders
        if not source.is_dir() and not is_hub_id:
            raise InputError(f"The data {self.data!r} is neither a folder nor a Hub id (owner/name).")
        if self.labels not in (None, "none") and not Path(str(self.labels)).is_file():
            raise InputError(f"The label file {self.labels!r} does not exist.")
        if self.size is not None and self.size < 1:
            raise InputError(f"size must be at least 1, not {self.size}.")

    def absolute(self) -> "DataSource":
        """The same source, as seen from any working directory."""
        paths = {"data": self.data, "labels": None if self.labels == "none" else self.labels}
        return replace(self, **{k: str(Path(v).resolve()) for k, v in paths.items() if v and Path(v).exists()})  # type: ignore[arg-type]

    def open(self, classes: Classes | None = None, training: bool = False) -> ImageSet:
        """The images, labelled with the indices of `classes`, or else with the source's own."""
        self.check()
        source = Path(self.data or PHOTOS)
        if source.is_dir() and not is_dataset_folder(source):
            children = sorted(path.name for path in source.iterdir() if path.is_dir() and visible(path.name))
            if self.split or are_splits(children):
                source /= choose_split(str(source), children, self.split, training)
            images = load_folder(source, self.labels, self.label_base, classes)
        elif self.labels not in (None, "none"):
            raise InputError("A Hugging Face data set has its own labels. Remove --labels.")
        else:
            split, table = open_split(str(self.data), self.split, training)
            images = read_table(str(self.data), split, table, classes, self.labels != "none", self.label_base or 0)
        return replace(images, size=self.size).select(self.offset, self.limit)


@dataclass(frozen=True)
class _Pairs:
    dataset: Any

    def read(self, index: int) -> Tensor:
        image = self.dataset[index][0]
        return checked_pixels(image[None])[0].float() if isinstance(image, Tensor) else from_pil(image)


def as_source(data: Any) -> Any:
    """A folder, a Hub id or None as a `DataSource`; anything else as it is."""
    return DataSource(None if data is None else str(data)) if data is None or isinstance(data, str | Path) else data


def sample_image(data: Any, training: bool = False) -> Tensor:
    """One image, with which to ask a model for its classes before any labels are read."""
    data = as_source(data)
    if isinstance(data, DataSource):
        data.check()
        data = replace(data, labels="none", label_base=None, offset=0, limit=1)
    elif not isinstance(data, ImageSet) and hasattr(data, "__getitem__") and len(data):
        data = [data[0]]
    return open_images(data, training=training)[0][0]


def open_images(data: Any, classes: Classes | None = None, training: bool = False) -> ImageSet:
    """From a `DataSource`, a folder or Hub id, an `ImageSet`, or any data set of (image, label) pairs."""
    if isinstance(data, ImageSet):
        return data
    data = as_source(data)
    if isinstance(data, DataSource):
        return data.open(classes, training)
    if not hasattr(data, "__getitem__") or not len(data):
        raise InputError("data must be a folder, a Hub id, or a non-empty data set (not a loader) of pairs.")
    pairs = _Pairs(data)
    return ImageSet([Entry(str(i), i, int(data[i][1])) for i in range(len(data))], pairs.read)
