"""Attacks in plain PyTorch, all with one call signature."""

from collections.abc import Callable, Sequence
from typing import Any

from aca_lightning.attacks.aca import ACA
from aca_lightning.attacks.ace import ACE
from aca_lightning.attacks.adapters import LIBRARIES, Adapter
from aca_lightning.attacks.adef import ADef
from aca_lightning.attacks.base import Attack, FunctionAttack
from aca_lightning.attacks.cadv import CAdv, LocalCAdv
from aca_lightning.attacks.colorfool import ColorFool, LocalColorFool
from aca_lightning.attacks.mix import Mix
from aca_lightning.attacks.ncf import NCF, LocalNCF
from aca_lightning.attacks.pgd import FGSM, MIFGSM, PGD
from aca_lightning.attacks.recoloradv import ReColorAdv
from aca_lightning.attacks.sae import SAE
from aca_lightning.attacks.style import LocalStyle, Style
from aca_lightning.attacks.tadv import LocalTAdv, TAdv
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

AttackLike = Attack | str | Callable[..., Any] | Sequence[Any]

_ATTACKS: dict[str, Callable[..., Attack]] = {
    "aca": ACA,
    "aca-fast": ACA.fast,
    "aca-paper": ACA.paper,
    "fgsm": FGSM,
    "mifgsm": MIFGSM,
    "pgd": PGD,
    "ace": ACE,
    "adef": ADef,
    "cadv": CAdv,
    "cadv-local": LocalCAdv,
    "colorfool": ColorFool,
    "colorfool-local": LocalColorFool,
    "ncf": NCF,
    "ncf-local": LocalNCF,
    "recoloradv": ReColorAdv,
    "sae": SAE,
    "style": Style,
    "style-local": LocalStyle,
    "tadv": TAdv,
    "tadv-local": LocalTAdv,
}


def list_attacks() -> list[str]:
    return list(_ATTACKS)


def create_attack(name: str, **settings: Any) -> Attack:
    """An attack with its settings: from `list_attacks()`, another library (`torchattack/BSR`) or an import path."""
    library, _, kind = name.partition("/")
    if library in LIBRARIES and kind.isidentifier():
        return Adapter(library, kind, {k: v for k, v in settings.items() if k != "seed"}, seed=settings.get("seed", 0))
    return as_attack(create("attack", _ATTACKS, name, settings))


def as_attack(attack: AttackLike) -> Attack:
    """From an `Attack`, a name, a function with an attack's call signature, or a list of those to mix."""
    if isinstance(attack, list | tuple):
        return as_attack(attack[0]) if len(attack) == 1 else Mix([as_attack(each) for each in attack])
    if isinstance(attack, str):
        return create_attack(attack)
    if isinstance(attack, type) or not callable(attack):
        raise InputError(f"{attack!r} is not an attack. Pass a name, an instance such as ACA(), or a function.")
    return attack if isinstance(attack, Attack) else FunctionAttack(attack)
