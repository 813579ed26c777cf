"""Diffusion in pixel space, such as `google/ddpm-cifar10-32`."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from aca_lightning.manifolds.base import Manifold
from aca_lightning.pixels import as_size, with_channels


class PixelSpace(Manifold):
    """The latent is the image itself, in [-1, 1]."""

    channels = 3
    spread = 0.5
    largest_scale = 3

    def encode(self, images: Tensor) -> Tensor:
        return 2 * with_channels(images, self.channels) - 1

    def decode(self, latents: Tensor) -> Tensor:
        return (latents + 1) / 2


class PixelManifold(PixelSpace):
    """Wraps a diffusers `UNet2DModel`."""

    def __init__(self, unet: Any, alphas: Sequence[float], prediction: str = "epsilon") -> None:
        multiple = 2 ** (len(unet.config.block_out_channels) - 1)
        super().__init__(alphas, prediction, max(as_size(unet.config.sample_size)), multiple)
        self.unet, self.channels = unet, unet.config.in_channels

    def predict(self, latents: Tensor, timestep: Tensor, text: Tensor | None) -> Tensor:
        return self.unet(latents, timestep).sample[:, : self.channels]  # Any further channels are variances.
