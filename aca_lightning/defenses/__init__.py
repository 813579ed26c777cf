"""Defences that compose with any classifier: `create_defense("jpeg")(model)`."""

from collections.abc import Callable
from typing import Any

from aca_lightning.defenses.base import Defended, Defense, FunctionDefense, Purifier
from aca_lightning.defenses.diffpure import DiffPure, DiffPureTiled
from aca_lightning.defenses.hgd import HGD, HGDLocal
from aca_lightning.defenses.nips_r3 import NipsR3, NipsR3Local
from aca_lightning.defenses.resize_pad import ResizePad
from aca_lightning.defenses.squeezing import JPEG, BitReduction
from aca_lightning.errors import InputError
from aca_lightning.names import create

__all__ = ["Defended", "Defense", "Purifier", "as_defense", "create_defense", "list_defenses"]

_DEFENSES: dict[str, Callable[..., Defense]] = {
    "jpeg": JPEG,
    "bit-reduction": BitReduction,
    "resize-pad": ResizePad,
    "nips-r3": NipsR3,
    "nips-r3-local": NipsR3Local,
    "hgd": HGD,
    "hgd-local": HGDLocal,
    "diffpure": DiffPure,
    "diffpure-tiled": DiffPureTiled,
}


def list_defenses() -> list[str]:
    return list(_DEFENSES)


def create_defense(name: str, **settings: Any) -> Defense:
    """A defence from `list_defenses()` or an import path (`package.module:Class`), with its settings."""
    return as_defense(create("defence", _DEFENSES, name, settings))


def as_defense(defense: Defense | Callable[..., Any]) -> Defense:
    """From a `Defense`, or a function from images to images."""
    if isinstance(defense, type) or not callable(defense):
        raise InputError(f"{defense!r} is not a defence. Pass a name, a Defense, or a function of images.")
    return defense if isinstance(defense, Defense) else FunctionDefense(defense)
