"""Label files: the CSV forms of the transfer-attack literature, and one label per line."""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from aca_lightning.data.classes import Classes, class_indices
from aca_lightning.data.imageset import NO_LABEL
from aca_lightning.errors import InputError

KNOWN_FILES = ("images.csv", "dev_dataset.csv", "labels.csv", "val_rs.csv", "labels.txt")
MOST_BYTES, MOST_LINES = 200_000_000, 2_000_000
_MOST_COLUMNS = 2000
_NAME = ("imageid", "filename", "image", "file", "path", "id")
_LABEL = ("truelabel", "label", "class")
_TARGET = ("targetclass", "targetedlabel", "target")


@dataclass(frozen=True)
class Row:
    line: int
    name: str
    label: int
    target: int
    by_position: bool


_Cells = tuple[int, str, str, str]  # line, image name, label, target


def _lines(path: Path) -> list[str]:
    try:
        if path.stat().st_size <= MOST_BYTES:
            with path.open(encoding="utf-8-sig") as file:
                if len(lines := list(islice(file, MOST_LINES + 1))) <= MOST_LINES:
                    return lines
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"Cannot read the label file {path}: {error}. It must be UTF-8 text.") from error
    raise InputError(f"{path} is past the limit of {MOST_BYTES // 10**6} MB and {MOST_LINES:,} lines for label files.")


def _header(line: str) -> tuple[str, list[str]] | None:
    for delimiter in ",;\t":
        cells = [re.sub(r"[\s_\"]", "", cell).lower() for cell in line.split(delimiter, _MOST_COLUMNS)]
        if set(cells) & set(_NAME) and set(cells) & set(_LABEL):
            return delimiter, cells
    return None


def _table(path: Path, lines: list[str]) -> tuple[list[_Cells], int]:
    """The rows under the first line that is a header, and the base that this form of file uses."""
    start, header = next(((at, found) for at, line in enumerate(lines) if (found := _header(line))), (0, None))
    if header is None:
        raise InputError(
            f"{path} has no header that names an image column ({', '.join(_NAME)}) and a label column "
            f"({', '.join(_LABEL)}). Add one, such as 'filename,label'."
        )
    delimiter, columns = header
    wanted = [next((name for name in names if name in columns), "-") for names in (_NAME, _LABEL, _TARGET)]
    for name in wanted:
        if columns.count(name) > 1:
            raise InputError(f"{path} has two columns named {name!r}. Remove one.")
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                values = dict(zip(columns, cells, strict=False))
                name, label, target = (values.get(column, "").strip() for column in wanted)
                rows.append((start + 1 + reader.line_num, name, label, target))
    except csv.Error as error:
        raise InputError(f"{path}, line {start + 1 + reader.line_num}: {error}.") from error
    return rows, int("truelabel" in columns or path.name.lower() == "val_rs.csv")


def _number(text: str) -> int | None:
    """A whole number, also as spreadsheets and NumPy write it: 306.0, 306,00 or 3.06e+02. Not 1,000."""
    if not re.fullmatch(r"[+-]?(\d{1,9}([.,](0{1,2}|0{4,}))?|\d([.,]\d+)?[eE]\+?0?\d)", text):
        return None
    value = float(text.replace(",", "."))
    return int(value) if value.is_integer() else None


def read_label_file(path: Path, base: int | None, classes: Classes | None) -> tuple[list[Row], list[str] | None]:
    """Rows with labels that count from 0, and the class names if it uses names.

    `base` overrides what the form of the file implies.
    """
    lines = _lines(path)
    values = [line.strip() for line in lines if line.strip()]
    if by_position := bool(values) and _number(values[0]) is not None:  # The i-th label belongs to the image named i.
        numbered = [(at, line.strip()) for at, line in enumerate(lines, 1) if line.strip()]
        cells, usual_base = [(at, str(i), text, "") for i, (at, text) in enumerate(numbered, 1)], 1
    else:
        cells, usual_base = _table(path, lines)
    if not cells:
        raise InputError(f"{path} lists no images.")
    first = usual_base if base is None else base

    named: dict[str, int] = {}
    if all(label and not re.fullmatch(r"[\d.,+-][\d.,+eE-]*", label) for _, _, label, _ in cells):
        names = sorted({text for _, _, label, target in cells for text in (label, target) if text})
        indices = class_indices(names, classes, ordered=False) if classes else range(len(names))
        named = dict(zip(names, indices, strict=True))

    def index(text: str, line: int) -> int:
        if text in named:
            return named[text]
        number = _number(text)
        if number is None:
            raise InputError(f"{path}, line {line}: the label {text!r} is not a whole number.")
        if number < first or (classes and number - first >= classes.count):
            last = f" to {classes.count - 1 + first}" if classes else ""
            raise InputError(
                f"{path}, line {line}: the label {number} is out of range, as labels were taken to count "
                f"from {first}{last}. If they count from {1 - first}, pass --label-base {1 - first}; "
                "otherwise check that the model fits this data."
            )
        return number - first

    rows = [
        Row(line, name, index(label, line), index(target, line) if target else NO_LABEL, by_position)
        for line, name, label, target in cells
    ]
    return rows, list(named) or None
