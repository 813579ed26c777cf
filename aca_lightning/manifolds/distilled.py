"""A small denoiser that has learnt a pixel model's low noise levels. `aca distill` makes one."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aca_lightning.errors import InputError
from aca_lightning.manifolds.base import Manifold
from aca_lightning.manifolds.pixel import PixelSpace
from aca_lightning.models.checkpoints import read_checkpoint

BUNDLED = Path(__file__).parent / "ddpm-cifar10-32-distilled"


class _Block(nn.Module):
    """A residual block that the noise level shifts. It has no normalisation, so it acts alike at any size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
        self.level = nn.Linear(1, width)

    def forward(self, x: Tensor, level: Tensor) -> Tensor:
        return x + self.second(F.silu(self.first(x) + self.level(level)[:, :, None, None]))


class SmallUNet(nn.Module):
    """Predicts noise. It folds 2x2 pixels into channels, so it runs at half size or less."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter, self.leave = nn.Conv2d(12, width, 3, padding=1), nn.Conv2d(width, 12, 3, padding=1)
        self.down, self.up = nn.Conv2d(width, 2 * width, 2, 2), nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.blocks = nn.ModuleList(_Block(width * factor) for factor in (1, 2, 1))

    def forward(self, latents: Tensor, level: Tensor) -> Tensor:
        x = self.enter(F.pixel_unshuffle(latents, 2).contiguous(memory_format=torch.channels_last))
        x = self.blocks[0](x, level)
        x = self.blocks[2](x + self.up(self.blocks[1](self.down(x), level)), level)
        return F.pixel_shuffle(self.leave(x), 2)


class DistilledManifold(PixelSpace):
    """
    Args:
        alphas: The teacher's schedule, up to the last timestep that was learnt.
        first: The first timestep that was learnt.
    """

    cpu_pixels = 2**20

    def __init__(self, alphas: Sequence[float], first: int, native_size: int, width: int) -> None:
        super().__init__(alphas, "epsilon", native_size, multiple=4)
        self.network, self.first = SmallUNet(width), first

    def noise(self, latents: Tensor, timestep: int, text: Tensor | None = None) -> Tensor:
        if timestep < self.first:
            raise InputError(
                f"This distilled denoiser knows timesteps {self.first} to {len(self.alphas) - 1}, not {timestep}. "
                "Raise noise, take fewer steps, or use the full diffusion model."
            )
        return super().noise(latents, timestep, text)

    def predict(self, latents: Tensor, timestep: Tensor, text: Tensor | None) -> Tensor:
        level = 2 * (timestep[:, None] - self.first) / (len(self.alphas) - self.first) - 1
        return self.network(latents, level.to(latents.dtype))


def load_distilled(folder: Path) -> Manifold:
    config, state = read_checkpoint(folder, "denoiser")
    manifold = DistilledManifold(**config["manifold"])
    manifold.network.load_state_dict(state)
    return manifold
