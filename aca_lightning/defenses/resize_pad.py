"""R&P: random resizing and padding (Xie et al., 2018)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from aca_lightning.defenses.base import Defense, read_frugally
from aca_lightning.randomness import Draws


def resize_and_pad(images: Tensor, draws: Draws) -> Tensor:
    """At 299 px: perhaps mirror, enlarge to 310-330 px by nearest neighbour, and pad with grey to 331 px.

    Other sizes keep those proportions.
    """
    growth = draws.integers(1, low=310, high=331)
    indices, inside = [], []
    for side in images.shape[-2:]:
        canvas, enlarged = math.ceil(side * 331 / 299), (side * growth + 149) // 299
        offset = (draws.uniform(1) * (canvas - enlarged + 1)).long()
        position = torch.arange(canvas, device=images.device) - offset
        indices.append((position * side // enlarged).clamp(0, side - 1))
        inside.append((position >= 0) & (position < enlarged))
    rows, columns = indices
    columns = torch.where(draws.uniform(1) < 0.5, images.shape[-1] - 1 - columns, columns)
    moved = images.take_along_dim(rows[:, None, :, None], 2).take_along_dim(columns[:, None, None, :], 3)
    return moved.where(inside[0][:, None, :, None] & inside[1][:, None, None, :], 0.5)


@dataclass(kw_only=True, eq=False)
class ResizePad(Defense):
    """Averages the probabilities of `views` random views. That many are an expectation already (EOT)."""

    views: int = 30
    eot_samples: ClassVar[int] = 1

    def __post_init__(self) -> None:
        self._require(self.views >= 1, "views must be 1 or more")

    def logits(self, classifiers: Sequence[nn.Module], images: Tensor, draws: Draws, bpda: bool) -> list[Tensor]:
        seen: list[list[Tensor]] = [[] for _ in classifiers]
        for _ in range(self.views):
            view = resize_and_pad(images, draws)
            for outputs, classifier in zip(seen, classifiers, strict=True):
                outputs.append(read_frugally(classifier, view).log_softmax(1))
        return [torch.stack(outputs).logsumexp(0) - math.log(self.views) for outputs in seen]
