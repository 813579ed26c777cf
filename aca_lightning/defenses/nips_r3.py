"""NIPS-r3: the third-ranked defence of the NIPS 2017 competition, a weighted sum over distorted views."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from aca_lightning.defenses.base import Defense, read_frugally
from aca_lightning.defenses.squeezing import jpeg
from aca_lightning.models import load_classifier
from aca_lightning.pixels import straight_through, warp
from aca_lightning.randomness import Draws

_AUXILIARY = 1.8  # The Inception models' auxiliary heads, which their ports lack, added 0.8 of their weight.


def _turned(images: Tensor, draws: Draws, zoom: tuple[float, float], crop: float = 1.0) -> Tensor:
    """Rotate by 2 or 3 degrees either way, zoom each axis, and keep the central share `crop`."""
    degrees = draws.integers(low=2, high=4) * draws.uniform(low=-1.0).sign()
    zoom_x, zoom_y = draws.uniform(2, low=zoom[0], high=zoom[1]).unbind(1)
    return warp(images, crop / zoom_x, crop / zoom_y, degrees * math.pi / 180)


def _views(images: Tensor, draws: Draws, bpda: bool) -> list[tuple[int, float, Tensor]]:
    """(which of the four models, weight, view)."""
    shear, shift_x, shift_y, scale, turn = draws.uniform(5, low=0.95, high=1.05).unbind(1)
    angle = math.pi / 128
    sheared = warp(
        images - 0.5,  # Zero fill is grey in the [-1, 1] range of the original.
        0.95 * scale,
        0.95 * scale,
        -angle * turn,
        shift=(0.04 * shift_x, 0.04 * shift_y),
        shear=angle * shear,
        mode="nearest",
        padding="zeros",
    )
    noisy = (images + 2 / 255 * draws.normal(*images.shape[1:])).clamp(0, 1)
    compressed = straight_through(jpeg(images, 50), images) if bpda else jpeg(images, 50)
    return [
        (0, 0.7 * _AUXILIARY, sheared + 0.5),
        (1, 0.2 * _AUXILIARY, _turned(noisy, draws, (1.05, 1.1))),
        (0, 0.1 * _AUXILIARY, compressed),
        (1, 0.1 * _AUXILIARY, compressed),
        (2, 0.1, _turned(compressed, draws, (0.75, 0.8), 224 / 299)),
        (3, 0.05, _turned(compressed, draws, (0.75, 0.8), 224 / 299)),
    ]


def _vote(models: Sequence[nn.Module], views: list[tuple[int, float, Tensor]]) -> Tensor:
    total = torch.stack([weight * read_frugally(models[index], view) for index, weight, view in views]).sum(0)
    return total / sum(weight for _, weight, _ in views)


@dataclass(kw_only=True, eq=False)
class NipsR3Local(Defense):
    """The six views, all read by the classifier that is defended."""

    @property
    def substitute(self) -> str | None:
        return "its six views are read by the victim, in place of its own four networks"

    def logits(self, classifiers: Sequence[nn.Module], images: Tensor, draws: Draws, bpda: bool) -> list[Tensor]:
        views = _views(images, draws, bpda)
        return [_vote([classifier] * 4, views) for classifier in classifiers]


@dataclass(kw_only=True, eq=False)
class NipsR3(NipsR3Local):
    """The defence with its own four ImageNet networks. They replace the classifier that is defended."""

    models: Sequence[str] = (
        "incres-v2-ens",
        "adv-inc-v3",
        "torchvision/vgg16.IMAGENET1K_V1",
        "torchvision/resnet152.IMAGENET1K_V1",
    )

    def __post_init__(self) -> None:
        self._require(len(self.models) == 4, "models must name four classifiers")

    @property
    def substitute(self) -> str | None:
        return "PyTorch ports of its four networks, without auxiliary heads, decide in place of the victim"

    @cached_property
    def _networks(self) -> nn.ModuleList:
        return nn.ModuleList(map(load_classifier, self.models))

    def check(self, images: Tensor) -> None:
        self._networks.to(images.device)

    def logits(self, classifiers: Sequence[nn.Module], images: Tensor, draws: Draws, bpda: bool) -> list[Tensor]:
        with torch.inference_mode(False):
            self.check(images)
        return [_vote(list(self._networks), _views(images, draws, bpda))] * len(classifiers)
