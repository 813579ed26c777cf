"""Natural Color Fool (Yuan et al., 2022): map an image's colours to ones that its regions take in nature."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.aids.clustering import kmeans, nearest
from aca_lightning.attacks.aids.colour import UNIT_LAB, require_colour
from aca_lightning.attacks.aids.palettes import (
    PUBLISHED,
    Palettes,
    colour_moments,
    learn_palettes,
    mean_and_covariance,
    read_palettes,
)
from aca_lightning.attacks.aids.pool import Pool, PoolAttack
from aca_lightning.attacks.aids.segmentation import ADE_CLASSES, DINOV2, UPERNET, Patches, Segmenter
from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.search import gains
from aca_lightning.attacks.steps import accumulate
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.data import ImageSet
from aca_lightning.metrics.fidelity import is_small
from aca_lightning.pixels import per_image
from aca_lightning.randomness import Draws

_SMALLEST_AREA = 0.0005
_MOST_IMAGES = 256


def _power(matrices: Tensor, exponent: float) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    return (vectors * (values.clamp(min=0) + 1e-10)[..., None, :] ** exponent) @ vectors.mT


def transport(source: Tensor, target: Tensor) -> Tensor:
    """The linear Monge-Kantorovich map from one covariance to another."""
    wide = source.to("cpu", torch.float64), target.to("cpu", torch.float64)  # Tiny, and nearly singular for grey.
    root, inverse = _power(wide[0], 0.5), _power(wide[0], -0.5)
    return (inverse @ _power(root @ wide[1] @ root, 0.5) @ inverse).to(source)


@dataclass(kw_only=True, eq=False)
class _NaturalColours(Attack):
    """
    Args:
        restarts: The best of these is returned.
        candidates: Colour distributions drawn in each restart.
        iterations, step_size, momentum: Of the signed steps on the best candidate's colour map.
    """

    restarts: int = 10
    candidates: int = 50
    iterations: int = 15
    step_size: float = 0.013
    momentum: float = 0.6

    def regions(self, surrogate: Surrogate, images: Tensor) -> tuple[Tensor, Palettes]:
        """The (N, kinds) share of each image that each kind of region takes, and the library of those kinds."""
        raise NotImplementedError

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        require_colour(images, self)
        areas, palettes = self.regions(surrogate, images)
        areas = F.normalize(areas.where(areas >= _SMALLEST_AREA, 0), 1)
        lab = UNIT_LAB.of(images).flatten(2)
        centred = lab - (mean := lab.mean(2, keepdim=True))
        covariance = centred @ centred.mT / centred.shape[2]

        def recolour(maps: Tensor, means: Tensor) -> Tensor:
            return UNIT_LAB.to_rgb((maps @ centred[:, None] + means[..., None]).unflatten(3, images.shape[2:]))

        def restart() -> tuple[Tensor, Tensor]:
            means, covariances = mean_and_covariance(palettes.draw(areas, self.candidates, draws))
            maps = transport(covariance[:, None], covariances)
            found = gains(surrogate, images, goal, self.candidates, lambda _, t: recolour(maps[:, t], means[:, t]))
            best = torch.arange(len(images)), found.nan_to_num(-torch.inf).argmax(1)
            matrix, centre = maps[best][:, None], torch.cat([mean[:, 0], means[best][:, 1:]], 1)[:, None]
            velocity = torch.zeros_like(matrix)
            for _ in range(self.iterations):
                _, gain = surrogate.gain(recolour(matrix.requires_grad_(), centre)[:, 0], goal, "hard_margin")
                velocity = accumulate(velocity, torch.autograd.grad(gain.sum(), matrix)[0], self.momentum)
                matrix = matrix.detach() + self.step_size * velocity.sign()
            iterate = recolour(matrix, centre)
            return iterate[:, 0], gains(surrogate, images, goal, 1, lambda *_: iterate)[:, 0]

        result, most = restart()
        for _ in range(self.restarts - 1):
            iterate, gain = restart()
            result, most = iterate.where(per_image(gain > most), result), gain.fmax(most)
        return result


@dataclass(kw_only=True, eq=False)
class NCF(_NaturalColours):
    """
    Args:
        segmenter: A transformers model of ADE20K's classes: a Hub id or a folder.
        segmenter_size: The side at which it reads images.
        library: The published histograms, or a file of them.
    """

    segmenter: str = UPERNET
    segmenter_size: int = 512
    library: str | Path = PUBLISHED

    @cached_property
    def _assets(self) -> tuple[Segmenter, Palettes]:
        return Segmenter(self.segmenter, self.segmenter_size), read_palettes(self.library)

    def prepare(self, pool: ImageSet | None = None) -> None:
        _ = self._assets

    @property
    def substitute(self) -> str | None:
        others = [str(own) for own in (self.segmenter, self.library) if own not in (UPERNET, PUBLISHED)]
        return f"it uses {' and '.join(others)}, which may not be its authors'" if others else None

    def regions(self, surrogate: Surrogate, images: Tensor) -> tuple[Tensor, Palettes]:
        segmenter, palettes = self._assets
        classes = segmenter(images)[1].flatten(1)
        areas = images.new_zeros(len(images), ADE_CLASSES).scatter_add_(1, classes, images.new_ones(classes.shape))
        return areas / classes.shape[1], palettes


@dataclass(kw_only=True, eq=False)
class LocalNCF(_NaturalColours, PoolAttack):
    """With a library built from the pool, whose kinds of region are clusters of DINOv2's features.

    Args:
        segmenter: The DINOv2 model.
        kinds: How many clusters.
    """

    segmenter: str = DINOV2
    kinds: int = 32

    @cached_property
    def _patches(self) -> Patches:
        return Patches(self.segmenter)

    def prepare(self, pool: ImageSet | None = None) -> None:
        super().prepare(pool)
        _ = self._patches

    @property
    def substitute(self) -> str | None:
        return "its colour library comes from the pool, and its regions are clusters of DINOv2 features"

    def _library(self, pool: Pool, like: Tensor) -> tuple[Tensor, Palettes]:
        """The centres of the kinds, and their palettes."""
        sample = torch.arange(0, len(pool), -(-len(pool) // _MOST_IMAGES))
        patches, moments = [], []
        for part in sample.split(16):
            images = pool.read(part.tolist(), like)
            patches.append(self._patches(images))
            pixels = colour_moments(UNIT_LAB.of(images).flatten(2)).unflatten(2, images.shape[2:])
            moments.append(F.adaptive_avg_pool2d(pixels, round(patches[-1].shape[1] ** 0.5)).flatten(2))
        features = torch.cat(patches)
        centres = kmeans(features.flatten(0, 1)[None], self.kinds)
        members = F.one_hot(nearest(features, centres), self.kinds).to(like)
        return centres, learn_palettes(members.mean(1), (torch.cat(moments) @ F.normalize(members, 1)).mT)

    def regions(self, surrogate: Surrogate, images: Tensor) -> tuple[Tensor, Palettes]:
        pool = self.open_pool()
        # One library serves small images and one serves all others, whichever shape comes first.
        like = images.new_empty(1, 3, *[32 if is_small(images) else 224] * 2)
        centres, palettes = pool.once("palettes", like, lambda: self._library(pool, like))
        return F.one_hot(nearest(self._patches(images), centres), self.kinds).to(images).mean(1), palettes
