"""Colour spaces, scaled as the colour attacks' authors scale them."""

from collections.abc import Callable
from dataclasses import dataclass

from kornia import color
from torch import Tensor

from aca_lightning.errors import InputError


def require_colour(images: Tensor, attack: object) -> None:
    if images.shape[1] != 3:
        raise InputError(f"{type(attack).__name__} changes colours, so it needs images with three channels.")


@dataclass(frozen=True)
class Space:
    """Its coordinates are the standard ones, less `offset`, over `scale`. Images are (..., 3, H, W)."""

    forward: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor], Tensor]
    offset: tuple[float, float, float] = (0, 0, 0)
    scale: tuple[float, float, float] = (1, 1, 1)

    def _constants(self, images: Tensor) -> Tensor:
        return images.new_tensor([self.offset, self.scale])[..., None, None]

    def of(self, images: Tensor) -> Tensor:
        offset, scale = self._constants(images)
        return (self.forward(images) - offset) / scale

    def to_rgb(self, images: Tensor) -> Tensor:
        offset, scale = self._constants(images)
        return self.backward(images * scale + offset).clamp(0, 1)


def _luv_to_rgb(luv: Tensor) -> Tensor:
    """Chroma is divided by lightness, so black needs a little of it."""
    return color.luv_to_rgb(luv.clamp(min=luv.new_tensor([1e-2, -1e3, -1e3])[:, None, None]))


LAB = Space(color.rgb_to_lab, color.lab_to_rgb)
UNIT_LAB = Space(color.rgb_to_lab, color.lab_to_rgb, (0, -128, -128), (100, 255, 255))
CENTRED_LAB = Space(color.rgb_to_lab, color.lab_to_rgb, (50, 0, 0), (100, 110, 110))
UNIT_LUV = Space(color.rgb_to_luv, _luv_to_rgb, (0, -100, -100), (100, 200, 200))
