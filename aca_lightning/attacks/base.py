"""The one entry point of every attack. It checks, isolates and rounds, so an attack is only its idea."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from aca_lightning.attacks.goal import Goal, Objective
from aca_lightning.attacks.surrogate import Models, Surrogate
from aca_lightning.data import ImageSet
from aca_lightning.isolation import evaluating, frozen, private_randomness
from aca_lightning.pixels import checked_pixels, per_image, quantize
from aca_lightning.randomness import Draws
from aca_lightning.settings import Settings

_COUNTS = ("candidates", "clusters", "kinds", "per_class", "pieces", "regions", "restarts", "trials")
"""Settings that must be 1 or more. All other numbers must be 0 or more."""


@dataclass(kw_only=True, eq=False)
class Attack(Settings, ABC):
    """Subclasses are dataclasses of their settings, and implement `perturb`.

    Args:
        seed: With an image's pixels and the epoch, it fixes that image's random draws.
        allow_zero_gradient: Carry on against a model whose gradient is zero everywhere, to study masking.
    """

    seed: int = 0
    allow_zero_gradient: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in fields(self):
            value = getattr(self, setting.name)
            if setting.type in (int, float) and setting.name != "seed":
                kind = "a whole number" if setting.type is int else "a number"
                proper = isinstance(value, int | setting.type) and value >= (setting.name in _COUNTS)
                self._require(proper, f"{setting.name} must be {kind}, {int(setting.name in _COUNTS)} or more")

    def __call__(
        self,
        model: Models,
        images: Tensor,
        labels: Any,
        *,
        targets: Any = None,
        objective: Objective | None = None,
        epoch: int = 0,
    ) -> Tensor:
        """Adversarial images on the 8-bit grid, with the shape, dtype and device of `images`.

        Args:
            model: Maps [0, 1] NCHW images to logits. A list is an ensemble. It is left as it was.
            images: (N, 3 or 1, H, W) in [0, 1].
            labels: (N,) class indices.
            targets: (N,) classes to aim for; without them any wrong class will do.
            objective: Replaces the loss of a gradient attack: logits -> (N,) values to raise.
            epoch: Selects fresh random draws for the same images.
        """
        with torch.inference_mode(False), torch.enable_grad(), ExitStack() as scope:
            sources = checked_pixels(images).detach().to(torch.promote_types(images.dtype, torch.float32))
            if not len(sources):
                return images.detach().clone()
            goal, surrogate = Goal(sources, labels, targets, objective), Surrogate(model, images.device)
            scope.enter_context(private_randomness(images.device))
            scope.enter_context(torch.autocast(images.device.type, enabled=False))
            for member in surrogate.models:
                scope.enter_context(evaluating(member))
            result = self.in_parts(surrogate, sources, goal, epoch)
            if not self.allow_zero_gradient:
                surrogate.require_gradient()
            finite = result.isfinite().flatten(1).all(1)
            if not finite.all():
                warnings.warn("The attack gave NaN for some images; they stay unchanged.", stacklevel=2)
            return quantize(result.where(per_image(finite), sources)).to(images.dtype)

    def in_parts(self, surrogate: Surrogate, images: Tensor, goal: Goal, epoch: int) -> Tensor:
        """Split a batch that does not fit in memory. Each image gets the result that it would have had."""
        # A GPU reports that it is full, and we try again. A CPU would have the process killed instead.
        count = self.images_per_pass(surrogate, images) if images.device.type == "cpu" else len(images)
        count, surrogate.pixel_budget = self._fitted.get(images.shape, (count, surrogate.pixel_budget))
        results: list[Tensor] = []
        while (done := sum(map(len, results))) < len(images):
            part = images[rows := slice(done, done + count)]
            try:
                results.append(self.perturb(surrogate, part, goal.part(rows), Draws(part, self.seed, epoch)).detach())
            except torch.OutOfMemoryError:
                if len(part) == 1 and surrogate.images_per_pass(part) == 1:
                    raise
                count, surrogate.pixel_budget = (len(part) + 1) // 2, surrogate.pixel_budget // 2
                self._fitted[images.shape] = count, surrogate.pixel_budget
        return torch.cat(results)

    @cached_property
    def _fitted(self) -> dict[torch.Size, tuple[int, int]]:
        """For each batch shape that did not fit: the images per part, and pixels per classifier pass, that did."""
        return {}

    def images_per_pass(self, surrogate: Surrogate, images: Tensor) -> int:
        """How many such images to attack at once on a CPU."""
        return surrogate.images_per_pass(images)

    @abstractmethod
    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        """Attack checked float32 (or float64) images. Take all randomness from `draws`."""

    def prepare(self, pool: ImageSet | None = None) -> None:
        """Load any weights now, so that a wrong name fails before long work.

        Args:
            pool: The run's labelled images, for an attack that draws on others and was given none.
        """

    def classifiers(self, attacked: Sequence[nn.Module]) -> list[nn.Module]:
        """Those whose weights it uses when it attacks these. On them, its results are white-box."""
        return list(attacked)

    @property
    def needs_pool(self) -> bool:
        """Whether `prepare` wants the run's images."""
        return False

    @property
    def substitute(self) -> str | None:
        """What stands in for the published attack's outside weights, if anything does. Results repeat it."""
        return None

    def arithmetic(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        """The precision of the attack's own networks on such images."""
        return torch.promote_types(dtype, torch.float32)


@dataclass(eq=False)
class FunctionAttack(Attack):
    """Gives any `function(model, images, labels, targets=)` the checks and isolation of an `Attack`."""

    function: Callable[..., Tensor]

    def images_per_pass(self, surrogate: Surrogate, images: Tensor) -> int:
        return len(images)

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        surrogate.check(images[:1], goal)
        given = {"targets": goal.targets, "objective": goal.objective}
        with frozen(surrogate):
            options = {name: value for name, value in given.items() if value is not None}
            result = self.function(surrogate, images.clone(), goal.labels, **options)
        self._require(
            isinstance(result, Tensor) and result.shape == images.shape,
            "the function must return one tensor with the shape of its images",
        )
        return result.to(images)
