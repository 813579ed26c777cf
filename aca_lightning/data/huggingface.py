"""Hugging Face data sets, by Hub id or folder. Their pixels stay in memory-mapped Arrow files."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

from torch import Tensor

from aca_lightning.data.classes import Classes, class_indices
from aca_lightning.data.images import read_image
from aca_lightning.data.imageset import NO_LABEL, Entry, ImageSet
from aca_lightning.data.splits import choose_split
from aca_lightning.errors import InputError, loading

_SAVED_MARKERS = ("dataset_dict.json", "state.json")
_LABEL_COLUMNS = ("label", "labels", "fine_label")


def is_dataset_folder(folder: Path) -> bool:
    return _was_saved_to_disk(folder) or any(folder.rglob("*.parquet"))


def _was_saved_to_disk(folder: Path) -> bool:
    return any((folder / marker).is_file() for marker in _SAVED_MARKERS)


@dataclass(frozen=True)
class _Pixels:
    source: str
    column: Any

    def _bytes(self, row: int) -> bytes:
        cell = self.column[row].as_py()
        if cell is None:
            raise InputError(f"Row {row} of {self.source} has no image. Remove that row.")
        return cell["bytes"] or Path(cell["path"]).read_bytes()

    def read(self, row: int) -> Tensor:
        return read_image(BytesIO(self._bytes(row)), f"in row {row} of {self.source}")


def open_split(source: str, split: str | None, training: bool) -> tuple[str, Any]:
    import datasets

    with loading("data set", source):
        if _was_saved_to_disk(Path(source)):
            splits = datasets.load_from_disk(source)
        elif split is not None:
            splits = datasets.load_dataset(source, split=split)
        else:
            splits = datasets.load_dataset(source)
    if isinstance(splits, datasets.Dataset):
        return split or "row", splits
    split = choose_split(source, splits, split, training)
    return split, splits[split]


def read_table(source: str, split: str, table: Any, classes: Classes | None, labelled: bool, base: int) -> ImageSet:
    import datasets

    pictures = [name for name, kind in table.features.items() if isinstance(kind, datasets.Image)]
    if len(pictures) != 1:
        raise InputError(f"{source} must have one image column; its columns are {table.column_names}.")
    typed = [name for name, kind in table.features.items() if isinstance(kind, datasets.ClassLabel)]
    columns = [name for name in _LABEL_COLUMNS if name in table.features] or typed
    if labelled and len(columns) > 1:
        raise InputError(f"{source} has the label columns {columns}. Keep only one, named 'label'.")

    arrow = table.with_format("arrow")[:]
    labels, names = [NO_LABEL] * len(table), None
    if labelled and columns:
        labels, names = arrow[columns[0]].to_pylist(), getattr(table.features[columns[0]], "names", None)
        missing = [row for row, label in enumerate(labels) if label is None or label == NO_LABEL]
        if missing:
            raise InputError(
                f"{len(missing)} rows of {source} ({split}) have no label, first row {missing[0]}. "
                "Choose another --split, or pass --labels none."
            )
        ordered = names is not None
        if isinstance(labels[0], str):
            names = sorted(set(labels))
            labels = list(map({name: index for index, name in enumerate(names)}.__getitem__, labels))
        if names and classes:
            indices = class_indices(names, classes, ordered=ordered, base=base)
            labels, names = [indices[label] for label in labels], None
        elif not names:
            labels = [label - base for label in labels]
            if min(labels) < 0:
                raise InputError(f"{source} has labels below {base}. Check --label-base.")
    pixels = _Pixels(source, arrow[pictures[0]])
    prefix = split.partition("[")[0]
    entries = [Entry(f"{prefix}-{row}", row, label) for row, label in enumerate(labels)]
    return ImageSet(entries, pixels.read, class_names=names)
