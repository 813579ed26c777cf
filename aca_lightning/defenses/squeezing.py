"""Defences that throw detail away: JPEG (Guo et al., 2018) and bit reduction (Xu et al., 2018)."""

from dataclasses import dataclass
from io import BytesIO
from typing import ClassVar

import torch
from torch import Tensor

from aca_lightning.data.images import read_image, to_pil
from aca_lightning.defenses.base import Purifier
from aca_lightning.pixels import with_channels
from aca_lightning.randomness import Draws


def jpeg(images: Tensor, quality: int) -> Tensor:
    """A round trip through the real codec, which runs on the CPU."""
    decoded = []
    for image in with_channels(images.detach(), 3).cpu():
        to_pil(image).save(file := BytesIO(), "JPEG", quality=quality)
        decoded.append(read_image(file))
    return with_channels(torch.stack(decoded), images.shape[1]).to(images)


@dataclass(kw_only=True, eq=False)
class JPEG(Purifier):
    quality: int = 75
    deterministic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require(1 <= self.quality <= 100, "quality must lie between 1 and 100")

    def purify(self, images: Tensor, draws: Draws) -> Tensor:
        return jpeg(images, self.quality)


@dataclass(kw_only=True, eq=False)
class BitReduction(Purifier):
    """With n = 2^bits levels: min(floor(n x), n - 1) / (n - 1)."""

    bits: int = 2
    deterministic: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require(1 <= self.bits <= 8, "bits must lie between 1 and 8")

    def purify(self, images: Tensor, draws: Draws) -> Tensor:
        levels = 2**self.bits
        return (levels * images).floor().clamp(0, levels - 1) / (levels - 1)
