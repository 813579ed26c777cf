"""Adversarial images that exist already: one of our runs, or a folder from another tool."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from aca_lightning.data import NO_LABEL, DataSource, ImageSet, as_source
from aca_lightning.data.folders import ImageFiles
from aca_lightning.data.images import read_image
from aca_lightning.errors import InputError
from aca_lightning.metrics.fidelity import psnr
from aca_lightning.modules.trials import Trial
from aca_lightning.names import labelled
from aca_lightning.pixels import quantize, resize
from aca_lightning.runs.folder import RunFolder

_SPOT_CHECKS = 32


class SavedImages:
    def __init__(self, folders: Any) -> None:
        self.folders = {label: Path(folder) for label, folder in labelled("saved folder", folders or []).items()}
        for folder in self.folders.values():
            if not folder.is_dir():
                raise InputError(f"The folder of saved images {str(folder)!r} does not exist.")
        self.runs = {label: run for label, folder in self.folders.items() if (run := RunFolder(folder)).exists}
        self.targeted = any(run.info()["identity"]["targeted"] for run in self.runs.values())

    def sources(self, data: Any) -> Any:
        """`data`; or if that names none, the data of the first saved run, under any options that were given."""
        data = as_source(data)
        if not self.folders or not isinstance(data, DataSource) or data.data is not None:
            return data
        stored = next((run.info()["data"] for run in self.runs.values()), None)
        if stored is None:
            raise InputError("Name the clean images that the saved ones were made from with --data.")
        given = asdict(data).items() - asdict(DataSource()).items()
        return DataSource(**{**stored, **dict(given)})

    def with_goals(self, images: ImageSet) -> ImageSet:
        """`images` with the targets that our runs aimed at, and their stand-in labels if it has none."""
        goals: dict[str, tuple[int, int]] = {}
        for run in self.runs.values():
            for row in run.records().drop_duplicates("id").itertuples():
                goal = (NO_LABEL if images.labelled else row.label, row.target)
                if goals.setdefault(row.id, goal) != goal:
                    raise InputError(f"The saved runs differ in their label or target for {row.id}. Score them apart.")
        entries = []
        for entry in images.entries:
            label, target = goals.get(entry.id, (entry.label, entry.target))
            label, target = entry.label if images.labelled else label, target if self.targeted else entry.target
            entries.append(replace(entry, label=label, target=target))
        return replace(images, entries=entries)

    def trials(self, images: ImageSet, surrogates: Mapping[str, Sequence[str]]) -> Iterator[Trial]:
        """`surrogates` are the digests, by label, of what the user says another tool's images were made on."""
        for label, folder in self.folders.items():
            if label in self.runs:
                yield from _run_trials("" if Path(label) == folder else f"{label}: ", self.runs[label], images)
            else:
                known = [digest for digests in surrogates.values() for digest in digests]
                yield Trial(label, "+".join(surrogates) or "unknown", known=known, files=_matched(folder, images))


def _run_trials(prefix: str, run: RunFolder, images: ImageSet) -> Iterator[Trial]:
    known = {(attack, surrogate): digests for attack, surrogate, digests, _ in run.info()["identity"]["trials"]}
    for (attack, surrogate), rows in run.records().groupby(["attack", "surrogate"], sort=False):
        rows = rows.drop_duplicates("image")
        if not rows.id.is_unique:  # An adaptive attack makes an image per defence, which serves no other.
            continue
        files = _complete({row.id: run.file(row.image) for row in rows.itertuples()}, images, run.path)
        recorded = dict(zip(rows.id, rows.psnr, strict=True))
        for index in range(0, len(images), -(-len(images) // _SPOT_CHECKS)):
            result = read_image(files[image_id := images.entries[index].id])[None]
            if abs(psnr(result, quantize(resize(images[index][0][None], result.shape))) - recorded[image_id]) > 0.1:
                raise InputError(f"{image_id} in {run.path} was not made from this source. Check --data and --size.")
        control = "saved" if rows.control.all() else None
        yield Trial(prefix + attack, surrogate, known=known[attack, surrogate], control=control, files=files)


def _matched(folder: Path, images: ImageSet) -> dict[str, Path]:
    saved, files = ImageFiles(folder), {}
    for entry in images.entries:
        flat = entry.id.rpartition("/")[2]  # Many tools save all class folders into one.
        if (image_id := saved.match(entry.id) or saved.match(flat, anywhere=False)) is not None:
            files[entry.id] = saved.paths[image_id]
    if len(set(files.values())) < len(files):
        raise InputError(f"Several sources share a name in {folder}. Keep the class folders when saving.")
    return _complete(files, images, folder)


def _complete(files: Mapping[str, Path], images: ImageSet, folder: Path) -> dict[str, Path]:
    missing = [entry.id for entry in images.entries if entry.id not in files or not files[entry.id].is_file()]
    if missing:
        raise InputError(
            f"{folder} has no saved image for {len(missing)} of the {len(images)} sources, such as "
            f"{missing[0]!r}. Saved images must be named like their sources; check --data, --offset and --limit."
        )
    return {entry.id: files[entry.id] for entry in images.entries}
