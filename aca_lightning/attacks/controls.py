"""Controls that show where ACA's success comes from."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from aca_lightning.attacks.aca import ACA
from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal
from aca_lightning.attacks.surrogate import Surrogate
from aca_lightning.metrics.fidelity import psnr
from aca_lightning.pixels import per_image
from aca_lightning.randomness import Draws

CONTROLS = ("reconstruction", "random-direction", "no-denoiser")


@dataclass(eq=False)
class RandomDirection(Attack):
    """Moves `aca`'s latent in a random direction, until each image has the PSNR of its `reference`."""

    aca: ACA
    reference: Tensor

    @torch.no_grad()
    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        with torch.enable_grad():
            render = replace(self.aca.renderer(surrogate, images, goal, draws), limits=None)
        start = render.chain.trajectory[0]
        render(torch.zeros_like(start))
        wanted = psnr(self.reference[goal.rows].to(images), images)

        def moved(delta: Tensor) -> Tensor:
            return render.finish(render(delta)[0])

        def shortfall(result: Tensor) -> Tensor:
            return per_image(10 ** ((psnr(result.clamp(0, 1), images) - wanted) / 20))

        delta = self.aca.latent_radius * draws.normal(*start.shape[1:]).sign()
        # Most of the match is made on the latent, and only the remainder on pixels.
        result = moved(delta * shortfall(moved(delta)).clamp(0.25, 4))
        for _ in range(3):
            result = images + shortfall(result) * (result - images)
        return result

    def images_per_pass(self, surrogate: Surrogate, images: Tensor) -> int:
        return self.aca.images_per_pass(surrogate, images)

    def arithmetic(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        return self.aca.arithmetic(device, dtype)


def controls(aca: ACA, adversarial: Tensor) -> dict[str, Attack]:
    """The three controls for the batch that `aca` turned into `adversarial`, by their names in `CONTROLS`."""
    attacks = aca.but(iterations=0), RandomDirection(aca, adversarial, seed=aca.seed), aca.but(steps=0)
    return dict(zip(CONTROLS, attacks, strict=True))
