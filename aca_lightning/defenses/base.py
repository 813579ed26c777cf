"""A defence is a set of weighted views of the input, which any classifier then reads."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from aca_lightning.attacks.surrogate import Model, members
from aca_lightning.errors import InputError
from aca_lightning.isolation import evaluating
from aca_lightning.models.classifier import input_dtype, logits_of
from aca_lightning.pixels import straight_through
from aca_lightning.randomness import Draws
from aca_lightning.settings import Settings


def read(classifier: nn.Module, images: Tensor) -> Tensor:
    return logits_of(classifier(images.to(input_dtype(classifier, images.dtype))))


@dataclass(kw_only=True, eq=False)
class Defense(Settings, ABC):
    """Subclasses are dataclasses of their settings.

    Args:
        seed: With an image's pixels, it fixes the random draws of a random defence.
    """

    seed: int = 0

    eot_samples: ClassVar[int] = 4
    """How many independent runs an adaptive attack averages by default."""

    deterministic: ClassVar[bool] = False
    """If so, one run is all that an adaptive attack needs."""

    @abstractmethod
    def logits(self, classifiers: Sequence[nn.Module], images: Tensor, draws: Draws, bpda: bool) -> list[Tensor]:
        """Each classifier's defended logits. With `bpda`, steps without a useful gradient pass it unchanged."""

    @property
    def substitute(self) -> str | None:
        """How this differs from the published defence, if it does. Results repeat it."""
        return None

    def check(self, images: Tensor) -> None:
        """Load any weights, and refuse images that this defence cannot serve, before long work."""

    def __call__(self, classifier: Model) -> "Defended":
        """`classifier` behind this defence."""
        return Defended(classifier, self)

    def judge(self, classifiers: Sequence[nn.Module], images: Tensor) -> list[Tensor]:
        """The defender's own verdict, on draws that no adaptive attack sees."""
        return self.logits(classifiers, images, Draws(images, self.seed, "defender"), False)


@dataclass(kw_only=True, eq=False)
class Purifier(Defense):
    """A defence that cleans the image once, however many classifiers read it."""

    differentiable: ClassVar[bool] = False

    @abstractmethod
    def purify(self, images: Tensor, draws: Draws) -> Tensor:
        """[0, 1] NCHW images of the same size. Take all randomness from `draws`."""

    def logits(self, classifiers: Sequence[nn.Module], images: Tensor, draws: Draws, bpda: bool) -> list[Tensor]:
        if bpda and not self.differentiable:
            with torch.no_grad():
                purified = self.purify(images, draws)
            purified = straight_through(purified, images)
        else:
            purified = self.purify(images, draws)
        return [read(classifier, purified) for classifier in classifiers]


def read_frugally(classifier: nn.Module, images: Tensor) -> Tensor:
    """`read`, recomputing activations in the backward pass: for defences with dozens of views."""
    if not images.requires_grad:
        return read(classifier, images)
    return checkpoint(read, classifier, images, use_reentrant=False)


class Defended(nn.Module):
    """A classifier behind a defence. Its gradient is the true one, which may be zero or missing."""

    def __init__(self, classifier: Model, defense: Defense, samples: int | None = None) -> None:
        super().__init__()
        (self.classifier,) = members(classifier)
        self.defense, self.samples = defense, samples
        self.class_names = getattr(classifier, "class_names", None)

    def adaptive(self, samples: int | None = None) -> "Defended":
        """The model for an attacker who knows the defence: BPDA, and EOT over `samples` random runs."""
        if samples is not None and samples < 1:
            raise InputError(f"An adaptive attack needs at least 1 sample, not {samples}.")
        runs = 1 if self.defense.deterministic else samples or self.defense.eot_samples
        return Defended(self.classifier, self.defense, runs)

    def forward(self, images: Tensor) -> Tensor:
        if self.samples is None:
            return self.defense.judge([self.classifier], images)[0]
        draws = Draws(images, self.defense.seed, "attacker")
        runs = [self.defense.logits([self.classifier], images, draws, True)[0] for _ in range(self.samples)]
        return torch.stack(runs).mean(0)


@dataclass(eq=False)
class FunctionDefense(Purifier):
    """Any function from images to images. Adaptive attacks pass it by BPDA."""

    function: Any

    def purify(self, images: Tensor, draws: Draws) -> Tensor:
        (module,) = members(self.function)
        with torch.inference_mode(False):
            module.to(images.device)
        with evaluating(module):
            return module(images.to(input_dtype(module, images.dtype), copy=True)).to(images.dtype)
