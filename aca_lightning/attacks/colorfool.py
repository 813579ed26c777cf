"""ColorFool (Shamsabadi et al., 2020): random colour shifts that spare what people know the colour of."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.aids.clustering import kmeans, nearest
from aca_lightning.attacks.aids.colour import LAB, require_colour
from aca_lightning.attacks.aids.segmentation import DINOV2, UPERNET, Patches, Segmenter, spread
from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.search import first_success
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.data import ImageSet
from aca_lightning.randomness import Draws

_GROUPS = {"person": [12], "sky": [2], "water": [21, 26, 60, 109, 113, 128], "vegetation": [9]}  # ADE20K's classes


def shift_ranges(colours: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """The least and greatest shift of a and b, each (N, 5, 2): for the four groups, and then for all else."""
    inside = masks[:, :, None] > 0
    least = colours[:, None].where(inside, 127).amin((3, 4))
    most = colours[:, None].where(inside, -127).amax((3, 4))
    low, high = -127 - least, -most.clamp(max=0)  # toward green and blue
    low[:, 3, 1], high[:, 3, 1] = -least[:, 3, 1].clamp(min=0), 127 - most[:, 3, 1]  # vegetation: toward yellow
    low[:, 0] = high[:, 0] = 0
    return F.pad(low, (0, 0, 0, 1), value=-127), F.pad(high, (0, 0, 0, 1), value=127)


@dataclass(kw_only=True, eq=False)
class ColorFool(Attack):
    """Needs no gradients.

    Args:
        trials: The most to try. The shifts grow with each.
        segmenter: A transformers model of ADE20K's classes: a Hub id or a folder.
        segmenter_size: The side at which it reads images.
    """

    trials: int = 1000
    segmenter: str = UPERNET
    segmenter_size: int = 512

    @cached_property
    def _regions(self) -> Any:
        return Segmenter(self.segmenter, self.segmenter_size)

    def prepare(self, pool: ImageSet | None = None) -> None:
        _ = self._regions

    @property
    def substitute(self) -> str | None:
        return f"{self.segmenter} stands in for its authors' segmenter"

    def masks(self, images: Tensor) -> Tensor:
        """(N, 4, H, W): the weight of each of `_GROUPS`."""
        confidence, classes = self._regions(images)
        return torch.stack([confidence * torch.isin(classes, classes.new_tensor(g)) for g in _GROUPS.values()], 1)

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        require_colour(images, self)
        lab, masks = LAB.of(images), self.masks(images)
        low, high = (bound[:, None] for bound in shift_ranges(lab[:, 1:], masks))
        reach = torch.arange(1, self.trials + 1, device=images.device)[:, None, None] / self.trials
        shifts = reach * (low + (high - low) * draws.uniform(self.trials, 5, 2))
        known = F.avg_pool2d(F.pad(masks.sum(1, keepdim=True), (5, 4, 5, 4), "replicate"), 10, 1)
        masks = torch.cat([masks, 1 - known.clamp(max=1)], 1)

        def render(rows: Tensor, trials: slice) -> Tensor:
            colours = lab[rows, None, 1:] + torch.einsum("ntgc,nghw->ntchw", shifts[rows, trials], masks[rows])
            lightness = lab[rows, None, :1].expand_as(colours[:, :, :1])
            return LAB.to_rgb(torch.cat([lightness, colours.clamp(-127, 127)], 2))

        return first_success(surrogate, images, goal, self.trials, render)


@dataclass(kw_only=True, eq=False)
class LocalColorFool(ColorFool):
    """Without a segmenter. Clusters of DINOv2's features count as skin, sky, water or grass by their mean colour.

    Args:
        segmenter: The DINOv2 model.
        regions: Clusters in each image.
    """

    segmenter: str = DINOV2
    regions: int = 6

    @cached_property
    def _regions(self) -> Any:
        return Patches(self.segmenter)

    @property
    def substitute(self) -> str | None:
        return "its regions are clusters of DINOv2 features, told apart by their colour and not by a segmenter"

    def masks(self, images: Tensor) -> Tensor:
        patches = self._regions(images)
        regions = spread(F.one_hot(nearest(patches, kmeans(patches, self.regions)), self.regions).mT, images)
        weights = F.normalize(regions.flatten(2), 1, 2)
        lightness, a, b = (weights @ LAB.of(images).flatten(2).mT).unbind(2)
        hue, chroma = torch.atan2(b, a).rad2deg() % 360, a.hypot(b)
        skin = (hue > 35) & (hue < 65) & (chroma > 15) & (chroma < 40) & (lightness > 35)
        blue, green = (hue > 190) & (hue < 290) & (chroma > 8), (hue > 100) & (hue < 170) & (chroma > 12)
        groups = torch.stack([skin, blue & (lightness > 60), blue & (lightness <= 60), green], 1)
        return torch.einsum("ngr,nrhw->nghw", groups.to(regions), regions)
