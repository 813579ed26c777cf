"""From a latent perturbation to an image of the source's size."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from aca_lightning.manifolds.chain import Chain
from aca_lightning.metrics.fidelity import Limits, is_small, local_mean
from aca_lightning.pixels import per_image, resize, with_channels

_PLAIN = 0.02
"""Regions with less local contrast than this count as plain, even in an image that has nothing busier."""


def soft_boundary(x: Tensor) -> Tensor:
    """Differentiable boundary processing: the paper's equation 11, with its upper branch corrected."""
    inside = x.clamp(0, 1)
    excess = torch.tanh(1000 * (x - inside))
    return torch.where(x > 1, (excess + 10000) / 10001, inside + excess / 10000)


def texture_weights(images: Tensor, flat: float) -> Tensor:
    """(N, 1, H, W): near 1 where each image is busy and hides an edit, down to `flat` where it is plain."""
    scale = min(1.0, 224 / max(images.shape[-2:]))
    small = resize(images, [max(1, round(side * scale)) for side in images.shape[-2:]])
    detail = (small - local_mean(small)).square().mean(1, keepdim=True)
    contrast = local_mean(detail.clamp(min=1e-12).sqrt(), 2.0)
    knee = (0.7 * contrast.mean((1, 2, 3), keepdim=True)).clamp(min=_PLAIN)
    busy = contrast**2 / (contrast**2 + knee**2)
    if not is_small(images):  # Even where all is busy, the calmest parts show an edit first.
        quartile = contrast.flatten(1).kthvalue(max(1, contrast[0].numel() // 4)).values
        busy = busy / (1 + (0.8 * per_image(quartile) / contrast) ** 4)
    return resize(flat + (1 - flat) * busy, images.shape)


@dataclass
class Renderer:
    """Decodes a chain's output. Like an anchored chain, it must first be called with a zero perturbation.

    Args:
        originals: The caller's images.
        sources: Those, or smaller copies on which the loop runs until `finish`.
        transfer: Add the decoded change to the source, rather than return the decoded image.
        exact: Differentiate through the chain, rather than skip it.
        boundary: Apply `soft_boundary`.
        weights: Multiply the transferred change by these.
        limits: Shrink the change until it is inside this floor.
    """

    chain: Chain
    originals: Tensor
    sources: Tensor
    transfer: bool
    exact: bool
    boundary: bool
    weights: Tensor | None
    limits: Limits | None
    _unperturbed: Tensor | None = None

    def __call__(self, delta: Tensor) -> tuple[Tensor, Tensor]:
        """The images, and the latent at which their gradient is taken."""
        if self.exact:
            handle = delta.detach().requires_grad_()
            latents = self.chain(handle)
        else:  # The skip gradient: the chain's Jacobian is taken as a constant, which the sign removes.
            with torch.no_grad():
                latents = self.chain(delta)
            handle = latents.requires_grad_()
        images = with_channels(self.chain.manifold.decode(latents), self.sources.shape[1])
        unedited = self.transfer and self._unperturbed is None
        if self.transfer:
            if self._unperturbed is None:
                self._unperturbed = images.detach()
            edits = resize(images - self._unperturbed, self.sources.shape, "bicubic")
            images = self.sources + (edits if self.weights is None else self.weights * edits)
        else:
            images = resize(images, self.sources.shape)
        if self.boundary:
            images = soft_boundary(images)
        if self.limits is not None and not unedited:
            images = replace(self.limits, sources=self.sources).hold(images)
        return images, handle

    @torch.no_grad()
    def finish(self, images: Tensor) -> Tensor:
        """At the originals' size, and on 8-bit pixels inside the floor if there is one."""
        if self.sources is not self.originals:
            images = (self.originals + resize(images - self.sources, self.originals.shape, "bicubic")).clamp(0, 1)
        return images if self.limits is None else self.limits.enforce(images)
