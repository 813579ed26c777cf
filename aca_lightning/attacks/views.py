"""Random views of an image. An edit that survives them relies less on one model's quirks."""

from torch import Tensor

from aca_lightning.pixels import warp
from aca_lightning.randomness import Draws

ZOOM = (0.8, 1.2)
SHIFT = 0.15
ANGLE = 0.25


def random_view(images: Tensor, draws: Draws) -> Tensor:
    """Zoom, shift, rotate and perhaps mirror each image on its own. Differentiable."""
    zoom_x, zoom_y = draws.uniform(2, low=ZOOM[0], high=ZOOM[1]).unbind(1)
    shift_x, shift_y, turn, side = draws.uniform(4, low=-1.0).unbind(1)
    return warp(images, side.sign() * zoom_x, zoom_y, ANGLE * turn, shift=(SHIFT * shift_x, SHIFT * shift_y))
