"""Test image classifiers against natural-looking attacks, with PyTorch Lightning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aca_lightning.attacks import ACA, Attack, create_attack, list_attacks
    from aca_lightning.callback import ACACallback
    from aca_lightning.defenses import create_defense, list_defenses
    from aca_lightning.errors import InputError
    from aca_lightning.models import load_classifier
    from aca_lightning.modules.defense import DefenseBenchmark
    from aca_lightning.modules.finetune import FineTuning
    from aca_lightning.modules.transfer import TransferEvaluation
    from aca_lightning.transform import ACATransform

__all__ = [
    "ACA",
    "ACACallback",
    "ACATransform",
    "Attack",
    "DefenseBenchmark",
    "FineTuning",
    "InputError",
    "TransferEvaluation",
    "create_attack",
    "create_defense",
    "list_attacks",
    "list_defenses",
    "load_classifier",
]

_HOMES = {
    "ACA": "attacks",
    "ACACallback": "callback",
    "ACATransform": "transform",
    "Attack": "attacks",
    "DefenseBenchmark": "modules.defense",
    "FineTuning": "modules.finetune",
    "InputError": "errors",
    "TransferEvaluation": "modules.transfer",
    "create_attack": "attacks",
    "create_defense": "defenses",
    "list_attacks": "attacks",
    "list_defenses": "defenses",
    "load_classifier": "models",
}


def __getattr__(name: str) -> Any:
    """Import each public name on first use, so that nobody waits for libraries they do not need."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
