"""cAdv (Bhattad et al., 2020): steer the hints of a colouriser."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.aids.clustering import kmeans, nearest
from aca_lightning.attacks.aids.colour import CENTRED_LAB, require_colour
from aca_lightning.attacks.aids.colouriser import BUNDLED, PUBLISHED, load_colouriser
from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.optimisers import Descent
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.data import ImageSet
from aca_lightning.metrics.fidelity import is_small, local_mean
from aca_lightning.models.placement import Placement
from aca_lightning.pixels import resize
from aca_lightning.randomness import Draws
from aca_lightning.settings import describe

_CLUSTERS = 8


@dataclass(kw_only=True, eq=False)
class CAdv(Attack):
    """Keeps each image's lightness, and repaints its colours.

    Args:
        colouriser: The published weights, a file of them, or a folder from `aca train-colouriser`.
        working_size: The side at which the colouriser runs, a multiple of 8.
        hints: Pixels that start with their true colour.
        clusters: The hints lie in this many of 8 colour clusters: those of which the colouriser is surest.
        iterations, learning_rate: Of Adam. An image stops once it succeeds with a steady lead.
    """

    colouriser: str | Path = PUBLISHED
    working_size: int | None = 224
    hints: int = 50
    clusters: int = 4
    iterations: int = 500
    learning_rate: float = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(self.working_size is None or self.working_size % 8 == 0, "working_size must be a multiple of 8")

    @cached_property
    def _colouriser(self) -> Placement[Any]:
        return Placement(load_colouriser(self.colouriser))

    def prepare(self, pool: ImageSet | None = None) -> None:
        _ = self._colouriser

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "colouriser": describe(self._colouriser.network)}

    @property
    def substitute(self) -> str | None:
        return "a small colouriser stands in for the published one" if Path(self.colouriser).is_dir() else None

    @torch.no_grad()
    def _first_hints(self, network: Any, lightness: Tensor, colours: Tensor, draws: Draws) -> Tensor:
        """(N, 3, H, W): the hints and their mask."""
        points = local_mean(colours, 3 * colours.shape[-1] / 224).flatten(2).mT
        members = F.one_hot(nearest(points, kmeans(points, _CLUSTERS)), _CLUSTERS).to(points)
        _, features = network(lightness, torch.zeros_like(colours), torch.full_like(lightness, -0.5))
        entropy = torch.special.entr(network["model_class"](features).softmax(1)).sum(1, keepdim=True)
        means = (F.interpolate(entropy, scale_factor=4).flatten(2) @ members)[:, 0] / members.sum(1)
        surest = means.nan_to_num(torch.inf).argsort(stable=True)[:, None, : self.clusters]
        chances = members.take_along_dim(surest, 2).sum(2) + draws.uniform(points.shape[1])
        mask = torch.zeros_like(chances).scatter(1, chances.topk(min(self.hints, points.shape[1])).indices, 1)
        return torch.cat([colours * mask.view_as(lightness), mask.view_as(lightness) - 0.5], 1)

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        require_colour(images, self)
        network, lab = self._colouriser.beside(images), CENTRED_LAB.of(images)
        lightness, colours = resize(lab, self.working_size or (32 if is_small(images) else 64)).split([1, 2], 1)
        descent = Descent(self._first_hints(network, lightness, colours, draws), self.learning_rate, self.iterations)
        result, leads = images.clone(), images.new_zeros(len(images))
        for _, rows, hints in descent:
            painted, _ = network(lightness[rows], hints[:, :2].clamp(-1, 1), hints[:, 2:].clamp(-0.5, 0.5))
            iterate = CENTRED_LAB.to_rgb(torch.cat([lab[rows, :1], resize(painted, images.shape)], 1))
            logits, gain = surrogate.gain(iterate, goal.part(rows), "cross_entropy")
            lead = -logits.mean(0).softmax(1).topk(2).values.diff()[:, 0].to(leads)
            stop = goal.part(rows).reached(logits) & (lead > 0.05) & ((lead - leads[rows]).abs() < 1e-3)
            result[rows], leads[rows] = iterate.detach(), lead
            descent.lower(-gain, stop)
        return result


@dataclass(kw_only=True, eq=False)
class LocalCAdv(CAdv):
    """With the small colouriser inside the package. It runs at 32 px on small images, and otherwise at 64."""

    colouriser: str | Path = BUNDLED
    working_size: int | None = None
