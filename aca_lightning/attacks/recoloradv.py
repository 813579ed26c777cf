"""ReColorAdv (Laidlaw and Feizi, 2019): one smooth function of colour, applied to every pixel."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.aids.colour import UNIT_LUV, require_colour
from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.optimisers import Descent
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.randomness import Draws


def _roughness(change: Tensor) -> Tensor:
    """The distances between each node of (N, 3, L, U, V) and its six neighbours, summed."""
    along = [(change.diff(dim=dim).square().sum(1) + 1e-10).sqrt().sum((1, 2, 3)) for dim in (2, 3, 4)]
    return 2 * torch.stack(along).sum(0)


@dataclass(kw_only=True, eq=False)
class ReColorAdv(Attack):
    """Learns a look-up table in CIELUV for each image.

    Args:
        iterations, learning_rate: Of Adam.
        radius: The bound on each node's change, in CIELUV scaled to [0, 1].
        smoothness: The weight of differences between neighbouring nodes.
        nodes: The table's resolution along L, u and v.
    """

    iterations: int = 100
    learning_rate: float = 0.001
    radius: float = 0.06
    smoothness: float = 0.05
    nodes: tuple[int, int, int] = (16, 32, 32)

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        require_colour(images, self)
        axes = (torch.linspace(0, 1, count, dtype=images.dtype, device=images.device) for count in self.nodes)
        identity = torch.stack(torch.meshgrid(*axes, indexing="ij"))
        colours = UNIT_LUV.of(images)
        places = 2 * colours.flip(1).permute(0, 2, 3, 1)[:, None] - 1

        def render(change: Tensor) -> Tensor:
            shifts = F.grid_sample(change, places, padding_mode="border", align_corners=True)[:, :, 0]
            return UNIT_LUV.to_rgb(colours + shifts)

        def allowed(change: Tensor) -> Tensor:
            """Real colours first, then within the radius."""
            table = UNIT_LUV.of(UNIT_LUV.to_rgb((identity + change).clamp(0, 1).flatten(3)))
            return (table.view_as(change) - identity).clamp(-self.radius, self.radius)

        descent = Descent(allowed(images.new_zeros(len(images), *identity.shape)), self.learning_rate, self.iterations)
        for _, _, change in descent:
            _, gain = surrogate.gain(render(change), goal, "hard_margin")
            descent.lower(self.smoothness * _roughness(change) - gain)
            descent.values.copy_(allowed(descent.values))
        return render(descent.values)
