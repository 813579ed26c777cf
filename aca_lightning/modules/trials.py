"""A trial is one way of turning each source into one image: an attack on a surrogate, or saved files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from aca_lightning.attacks import ACA, Attack
from aca_lightning.attacks.controls import CONTROLS
from aca_lightning.data import ImageSet
from aca_lightning.data.folders import ImageFiles
from aca_lightning.errors import InputError
from aca_lightning.runs.folder import RunFolder

NO_DEFENSE = "none"
Judge = tuple[str, str]
"""The labels of a victim and of its defence."""


@dataclass(frozen=True)
class Trial:
    """
    Args:
        attack, surrogate: Their labels in the records.
        method: The attack, or for a control the attack that it examines.
        models: What is attacked.
        known: Digests of the models whose weights the attacker used.
        control: One of `CONTROLS`. It follows the trial that it examines.
        files: The saved image of each id, in place of an attack.
        judge: The only victim and defence that scores it, if it was made for them.
    """

    attack: str
    surrogate: str
    method: Attack | None = None
    models: Sequence[nn.Module] = ()
    known: Sequence[str] = ()
    control: str | None = None
    files: Mapping[str, Path] = field(default_factory=dict)
    judge: Judge | None = None

    def folder(self, number: int) -> str:
        """A name for its images' folder that is safe whatever its labels hold."""
        return f"{number}-" + re.sub(r"[^A-Za-z0-9_-]+", "-", f"{self.attack}-{self.surrogate}")[:80].strip("-")


def attack_trials(
    attacks: Mapping[str, Attack],
    surrogates: Mapping[str, Sequence[nn.Module]],
    known: Mapping[str, Sequence[str]],
    controls: bool,
) -> Iterator[Trial]:
    if controls and not any(isinstance(attack, ACA) for attack in attacks.values()):
        raise InputError("The controls are variants of ACA. Add it to the attacks, or leave the controls out.")
    for surrogate, models in surrogates.items():
        for label, attack in attacks.items():
            yield Trial(label, surrogate, attack, models, known[surrogate])
            for control in CONTROLS if controls and isinstance(attack, ACA) else ():
                yield Trial(f"{label}: {control}", surrogate, attack, models, known[surrogate], control)


def _complete(files: Mapping[str, Path], images: ImageSet, folder: Path) -> dict[str, Path]:
    missing = [entry.id for entry in images.entries if entry.id not in files or not files[entry.id].is_file()]
    if missing:
        raise InputError(
            f"{folder} has no saved image for {len(missing)} of the {len(images)} sources, such as "
            f"{missing[0]!r}. Saved images must be named like their sources; check --data, --offset and --limit."
        )
    return {entry.id: files[entry.id] for entry in images.entries}


def saved_trials(label: str, folder: Path, images: ImageSet) -> Iterator[Trial]:
    """Every trial of one of our own runs, or the one that a plain folder of another tool's images makes."""
    run = RunFolder(folder)
    if run.exists:
        known: dict[str, Any] = run.info()["surrogates"]
        for (attack, surrogate), rows in run.records().groupby(["attack", "surrogate"], sort=False):
            rows = rows.drop_duplicates("image")
            if rows.id.is_unique:  # Adaptive attacks make an image per defence, which serves no other.
                files = {row.id: run.file(row.image) for row in rows.itertuples()}
                name = attack if label == str(folder) else f"{label}: {attack}"
                control = "saved" if rows.control.all() else None
                found = _complete(files, images, folder)
                yield Trial(name, surrogate, known=known.get(surrogate, ()), control=control, files=found)
        return
    saved, files = ImageFiles(folder), {}
    for entry in images.entries:
        flat = entry.id.rpartition("/")[2]  # Many tools save all class folders into one.
        if (image_id := saved.match(entry.id) or saved.match(flat, anywhere=False)) is not None:
            files[entry.id] = saved.paths[image_id]
    if len(set(files.values())) < len(files):
        raise InputError(f"Several sources share a name in {folder}. Keep the class folders when saving.")
    yield Trial(label, "unknown", files=_complete(files, images, folder))
