"""Folders of image files: with a label file, in class folders, or without labels."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from aca_lightning.data.classes import Classes, class_indices
from aca_lightning.data.images import EXTENSIONS, read_image
from aca_lightning.data.imageset import Entry, ImageSet
from aca_lightning.data.label_files import KNOWN_FILES, Row, read_label_file
from aca_lightning.errors import InputError


def _natural(text: str) -> list[str | int]:
    """A sort key that puts 2 before 10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def without_extension(name: str) -> str:
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in EXTENSIONS else name


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot list {error.filename}: {error.strerror}. Its images would be missing.") from error


def _walk(root: Path) -> Iterator[Path]:
    for parent, children, names in os.walk(root, onerror=_refuse, followlinks=True):
        if Path(parent).is_symlink() and any(map(Path(parent).samefile, Path(parent).absolute().parents)):
            raise InputError(f"{parent} links back to a folder that holds it. Remove the link.")
        # A run folder inside the data holds adversarial copies, which must never become sources.
        children[:] = [c for c in children if visible(c) and not os.path.exists(Path(parent, c, "run.json"))]  # noqa: PTH110
        yield from (Path(parent, name) for name in names if visible(name) and without_extension(name) != name)


class ImageFiles:
    """The images under a folder (or under its `images/`), by id: the relative path, less its extension."""

    def __init__(self, folder: Path) -> None:
        self.root = folder / "images" if (folder / "images").is_dir() else folder
        files: dict[str, Path] = {}
        for path in _walk(self.root):
            name = normalize("NFC", path.relative_to(self.root).as_posix())
            if re.search("[\ud800-\udfff]", name):
                raise InputError(f"The name {str(path)!a} is not valid Unicode. Rename it.")
            if files.setdefault(name, path) != path:
                raise InputError(f"{path} and {files[name]} differ only in how their accents are stored. Rename one.")
        if not files:
            raise InputError(f"No images in {self.root}. Expected {', '.join(sorted(EXTENSIONS))} files.")
        stems = Counter(without_extension(name).casefold() for name in files)
        self.paths: dict[str, Path] = {}
        self._aliases: dict[str, set[str]] = defaultdict(set)
        for name in sorted(files, key=_natural):
            stem = without_extension(name)
            image_id = stem if stems[stem.casefold()] == 1 else name
            self.paths[image_id] = files[name]
            for alias in (name, stem):
                self._aliases[alias].add(image_id)
                self._aliases["*/" + PurePosixPath(alias).name].add(image_id)

    def match(self, name: str, anywhere: bool = True) -> str | None:
        """The id of the one image that `name` means, with any extension or none.

        `name` is its path, or with `anywhere` the name of a file in any subfolder.
        """
        name = normalize("NFC", name).replace("\\", "/").removeprefix("./")
        forms = (name, name.removeprefix("images/"), *([f"*/{name}"] * anywhere))
        for alias in (*forms, *map(without_extension, forms)):
            if matches := sorted(self._aliases.get(alias, ())):
                if len(matches) > 1:
                    raise InputError(f"{name!r} could mean any of {matches[:5]} in {self.root}. Give its path.")
                return matches[0]
        return None


def _label_file(folder: Path) -> Path | None:
    """The folder's label file: one of the known names, else its only CSV file."""
    files = [path for path in sorted(folder.iterdir()) if visible(path.name)]
    found = [path for path in files if path.name.lower() in KNOWN_FILES]
    found = found or [path for path in files if path.suffix.lower() == ".csv"]
    if len(found) > 1:
        raise InputError(f"{folder} has the label files {[p.name for p in found]}. Choose one with --labels.")
    return found[0] if found else None


def _listed(files: ImageFiles, path: Path, rows: list[Row]) -> list[Entry]:
    entries: dict[str, Entry] = {}
    for row in rows:
        if (image_id := files.match(row.name)) is None:
            raise InputError(
                f"{path}, line {row.line}: there is no image {row.name!r} in {files.root}. Correct or remove that row."
            )
        if image_id in entries:
            raise InputError(f"{path}, line {row.line}: {row.name!r} is listed twice. Remove one row.")
        entries[image_id] = Entry(image_id, files.paths[image_id], row.label, row.target)
    return list(entries.values())


def _by_class(files: ImageFiles, base: int, classes: Classes | None) -> tuple[list[Entry], list[str]]:
    """One image of each class in turn, so that a limit does not keep only the first classes."""
    members = defaultdict(list)
    for image_id in files.paths:
        if "/" not in image_id:
            raise InputError(
                f"{files.paths[image_id]} lies beside the class folders. Move it into one, or pass "
                "--labels none to use all images without labels."
            )
        members[image_id.partition("/")[0]].append(image_id)
    names = sorted(members, key=int if all(name.isdecimal() for name in members) else str)
    indices = class_indices(names, classes, ordered=False, base=base) if classes else range(len(names))
    columns = [
        [Entry(image_id, files.paths[image_id], index) for image_id in members[name]]
        for name, index in zip(names, indices, strict=True)
    ]
    return [entry for row in zip_longest(*columns) for entry in row if entry], names


def load_folder(folder: Path, labels: str | None, base: int | None, classes: Classes | None) -> ImageSet:
    files = ImageFiles(folder)
    names = None
    label_file = None if labels == "none" else Path(labels) if labels else _label_file(folder)
    if label_file:
        rows, names = read_label_file(label_file, base, classes)
        entries = _listed(files, label_file, rows)
        listed = {entry.id for entry in entries}
        unlisted = [path for image_id, path in files.paths.items() if image_id not in listed]
        gap = next((row for row in rows if row.by_position and row.line != int(row.name)), None)
        if unlisted and gap:
            raise InputError(
                f"{label_file}, line {gap.line - 1}: is this blank line a missing label? Fill or remove it."
            )
        if unlisted and not labels:
            raise InputError(
                f"{label_file} has no row for {len(unlisted)} of the images, such as {unlisted[0]}. Add the "
                f"rows, or name the file (--labels {label_file}) to use only the images that it lists."
            )
    elif labels != "none" and any("/" in image_id for image_id in files.paths):
        entries, names = _by_class(files, base or 0, classes)
    else:
        entries = [Entry(image_id, path) for image_id, path in files.paths.items()]
    return ImageSet(entries, read_image, class_names=None if classes else names)
