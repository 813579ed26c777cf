"""Attacks from torchattack, torchattacks and Foolbox under our call signature."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.errors import InputError, unknown_name
from aca_lightning.isolation import frozen
from aca_lightning.pixels import quantize, straight_through
from aca_lightning.randomness import Draws


def _torchattack(kind: Any, settings: dict[str, Any], model: Surrogate, images: Tensor, goal: Goal) -> Tensor:
    parameters = signature(kind).parameters
    if goal.targets is not None and "targeted" not in parameters:
        raise InputError(f"torchattack's {kind.__name__} has no targeted mode.")
    given = {"model": model, "device": images.device, "targeted": goal.targets is not None}
    attack = kind(**{name: value for name, value in given.items() if name in parameters}, **settings)
    return attack(images, goal.labels if goal.targets is None else goal.targets)


def _torchattacks(kind: Any, settings: dict[str, Any], model: Surrogate, images: Tensor, goal: Goal) -> Tensor:
    attack = kind(model, **settings)
    attack.set_device(images.device)
    if goal.targets is None:
        return attack(images, goal.labels)
    if "targeted" not in attack.supported_mode:
        raise InputError(f"torchattacks' {kind.__name__} has no targeted mode.")
    attack.set_mode_targeted_by_label(quiet=True)
    return attack(images, goal.targets)


def _foolbox(kind: Any, settings: dict[str, Any], model: Surrogate, images: Tensor, goal: Goal) -> Tensor:
    import foolbox

    settings = dict(settings)
    epsilons = settings.pop("epsilons")
    criterion = goal.labels if goal.targets is None else foolbox.TargetedMisclassification(goal.targets)
    try:
        wrapped = foolbox.PyTorchModel(model, (0, 1), images.device)
        return kind(**settings)(wrapped, images, criterion, epsilons=epsilons)[1]
    except ValueError as error:
        if goal.targets is None or "criterion" not in str(error):
            raise
        raise InputError(f"Foolbox's {kind.__name__} has no targeted mode.") from error


def _plain_gradient(model: Surrogate, inputs: tuple[Tensor]) -> None:
    """Some attacks call `view` on the gradient, which a channels-last model would break."""
    if inputs[0].requires_grad:
        inputs[0].register_hook(Tensor.contiguous)


def _round_input(model: Surrogate, inputs: tuple[Tensor]) -> Tensor:
    (images,) = inputs
    return straight_through(quantize(images.detach()), images)


LIBRARIES: dict[str, tuple[str, str, Callable[..., Tensor]]] = {
    "torchattack": ("torchattack", "pip install torchattack", _torchattack),
    # It pins a version of requests that our other dependencies refuse, and does not need it.
    "torchattacks": ("torchattacks", "pip install --no-deps torchattacks", _torchattacks),
    "foolbox": ("foolbox.attacks", "pip install foolbox", _foolbox),
}


@dataclass(eq=False)
class Adapter(Attack):
    """Another library's attack. Its random draws follow the seed and the batch, not the single image.

    Args:
        library, name: Such as "torchattack" and "BSR".
        settings: The attack's own arguments. Foolbox's also take `epsilons`, their one budget or None.
    """

    library: str
    name: str
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        known = {*signature(self._kind()).parameters} - {"model", "device", "targeted", "normalize"}
        if self.library == "foolbox":
            budget = self.settings.get("epsilons", ())
            self._require(budget is None or isinstance(budget, int | float), "give Foolbox one budget: epsilons=8/255")
            known.add("epsilons")
        for setting in sorted(self.settings.keys() - known):
            raise unknown_name(f"setting of {self.library}/{self.name}", setting, known)

    def _kind(self) -> Any:
        module, command, _ = LIBRARIES[self.library]
        try:
            classes = {name: item for name, item in vars(import_module(module)).items() if isinstance(item, type)}
        except ImportError as error:
            raise InputError(f"{self.library}/{self.name} needs {self.library} ({error}). Run: {command}") from error
        if self.name not in classes:
            raise unknown_name(f"attack of {self.library}", self.name, classes)
        return classes[self.name]

    def images_per_pass(self, surrogate: Surrogate, images: Tensor) -> int:
        return len(images)

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        self._require(goal.objective is None, f"{self.library}'s attacks have their own loss, and take no objective")
        surrogate.check(images[:1], goal)
        seed = int(draws.integers(high=2**23).sum()) % 2**32
        random.seed(seed)  # The entry point puts these generators back.
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        if images.is_cuda:
            torch.cuda.default_generators[images.device.index].manual_seed(seed)
        run = partial(LIBRARIES[self.library][2], self._kind(), self.settings)
        images = images.contiguous()
        with frozen(surrogate), surrogate.register_forward_pre_hook(_plain_gradient):
            result = run(surrogate, images.clone(), goal).to(images).detach()
            # A minimal change may not survive 8 bits. Attack those images again, on a model that rounds them.
            lost = ~surrogate.fooled(quantize(result), goal)
            if lost.any() and len(rows := (lost & surrogate.fooled(result, goal)).nonzero()[:, 0]):
                with surrogate.register_forward_pre_hook(_round_input):
                    result[rows] = run(surrogate, images[rows], goal.part(rows)).to(images).detach()
        return result
