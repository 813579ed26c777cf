"""Random views of an image. An edit that survives them relies less on one model's quirks."""

import torch
from torch import Tensor

from aca_lightning.metrics.fidelity import is_small
from aca_lightning.pixels import warp
from aca_lightning.randomness import Draws

_ZOOM, _SHIFT, _ANGLE = 0.2, 0.15, 0.25


def _tiled(images: Tensor, scale_x: Tensor, scale_y: Tensor, angle: Tensor, centre: Tensor) -> Tensor:
    """Windows on a plane tiled with each image, at its nearest pixels. The settings are (views, N)."""
    height, width = images.shape[-2:]
    y, x = (torch.arange(side, device=images.device) - side / 2 for side in (height, width))
    x, y = scale_x[..., None, None] * x, scale_y[..., None, None] * y[:, None]
    cos, sin, centre = angle.cos()[..., None, None], angle.sin()[..., None, None], centre[..., None, None]
    columns = ((width * (2 + centre[:, :, 0]) + cos * x) - sin * y).int() % width
    rows = ((height * (2 + centre[:, :, 1]) + sin * x) + cos * y).int() % height
    index = (rows * width + columns).long().flatten(2)[:, :, None].expand(-1, -1, images.shape[1], -1)
    return images.flatten(2).expand(index.shape).gather(3, index).unflatten(3, (height, width))


def views_of(images: Tensor, count: int, draws: Draws) -> Tensor:
    """(count, N, C, H, W): the images, then copies that are zoomed, shifted, rotated and perhaps mirrored.

    Photographs shift by any amount and wrap around, which swaps their blocks. Small images shift only a little,
    as their parts would be unrecognisable.
    """
    if count == 1:
        return images[None]
    luck = draws.uniform(count - 1, 8, low=-1.0).transpose(0, 1)
    zoom_x, zoom_y, shift_x, shift_y, turn, side = luck[..., :6].unbind(2)
    settings = side.sign() * (1 + _ZOOM * zoom_x), 1 + _ZOOM * zoom_y, _ANGLE * turn
    if is_small(images):
        shift = _SHIFT * shift_x.flatten(), _SHIFT * shift_y.flatten()
        copies = warp(images.repeat(count - 1, 1, 1, 1), *map(torch.flatten, settings), shift=shift)
        return torch.cat([images, copies]).unflatten(0, (count, -1))
    return torch.cat([images[None], _tiled(images, *settings, luck[..., 6:])])
