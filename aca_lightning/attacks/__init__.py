"""Attacks in plain PyTorch, all with one call signature."""

from collections.abc import Callable
from typing import Any

from aca_lightning.attacks.aca import ACA
from aca_lightning.attacks.base import Attack, FunctionAttack
from aca_lightning.attacks.pgd import FGSM, MIFGSM, PGD
from aca_lightning.errors import InputError
from aca_lightning.names import create

__all__ = [
    "ACA",
    "FGSM",
    "MIFGSM",
    "PGD",
    "Attack",
    "AttackLike",
    "as_attack",
    "create_attack",
    "list_attacks",
]

AttackLike = Attack | str | Callable[..., Any]

_ATTACKS: dict[str, Callable[..., Attack]] = {
    "aca": ACA,
    "aca-fast": ACA.fast,
    "aca-paper": ACA.paper,
    "fgsm": FGSM,
    "mifgsm": MIFGSM,
    "pgd": PGD,
}


def list_attacks() -> list[str]:
    return list(_ATTACKS)


def create_attack(name: str, **settings: Any) -> Attack:
    """An attack from `list_attacks()` or an import path (`package.module:Class`), with its settings."""
    return as_attack(create("attack", _ATTACKS, name, settings))


def as_attack(attack: AttackLike) -> Attack:
    """From an `Attack`, a name, or a function with an attack's call signature."""
    if isinstance(attack, str):
        return create_attack(attack)
    if isinstance(attack, type) or not callable(attack):
        raise InputError(f"{attack!r} is not an attack. Pass a name, an instance such as ACA(), or a function.")
    return attack if isinstance(attack, Attack) else FunctionAttack(attack)
