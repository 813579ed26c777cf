"""Random views of an image. An edit that survives them relies less on one model's quirks."""

import torch
from torch import Tensor

from aca_lightning.metrics.fidelity import SMALL_SIDE
from aca_lightning.pixels import warp
from aca_lightning.randomness import Draws

_ZOOM, _SHIFT, _ANGLE = 0.2, 0.15, 0.25


def _rolled(images: Tensor, cuts: Tensor) -> Tensor:
    """Cut each image at the point `cuts` (N, 2, as shares of its sides) and swap the four blocks diagonally."""
    for dim, cut, shape in zip((2, 3), cuts.unbind(1), ((-1, 1), (1, -1)), strict=True):
        side = images.shape[dim]
        order = (torch.arange(side, device=images.device) + (side * cut[:, None]).long()) % side
        images = images.gather(dim, order.view(len(images), 1, *shape).expand_as(images))
    return images


def views_of(images: Tensor, count: int, draws: Draws) -> Tensor:
    """(count, N, C, H, W): the images, then copies that are zoomed, shifted, rotated and perhaps mirrored.

    Photographs have their blocks swapped first. Small images do not, as their parts would be unrecognisable.
    """
    if count == 1:
        return images[None]
    copies = images.repeat(count - 1, 1, 1, 1)
    luck = draws.uniform(count - 1, 8, low=-1.0).transpose(0, 1).flatten(0, 1)
    if max(images.shape[-2:]) > SMALL_SIDE:
        copies = _rolled(copies, luck[:, 6:].abs())
    zoom_x, zoom_y, shift_x, shift_y, turn, side = luck[:, :6].unbind(1)
    scales = side.sign() * (1 + _ZOOM * zoom_x), 1 + _ZOOM * zoom_y
    warped = warp(copies, *scales, _ANGLE * turn, shift=(_SHIFT * shift_x, _SHIFT * shift_y))
    return torch.cat([images, warped]).unflatten(0, (count, -1))
