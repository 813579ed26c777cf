"""A trial is one way of turning each source into one image: an attack on a surrogate, or saved files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from aca_lightning.attacks import ACA, Attack
from aca_lightning.attacks.controls import CONTROLS
from aca_lightning.errors import InputError
from aca_lightning.modules.lineup import Lineup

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


def attack_trials(attacks: Mapping[str, Attack], lineup: Lineup, controls: bool) -> Iterator[Trial]:
    if controls and not any(isinstance(attack, ACA) for attack in attacks.values()):
        raise InputError("The controls are variants of ACA. Add it to the attacks, or leave the controls out.")
    for surrogate, models in lineup.surrogates.items():
        for label, attack in attacks.items():
            known = [*map(lineup.digest, attack.classifiers(models))]
            yield Trial(label, surrogate, attack, models, known)
            for control in CONTROLS if controls and isinstance(attack, ACA) else ():
                yield Trial(f"{label}: {control}", surrogate, attack, models, known, control)
