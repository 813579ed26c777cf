"""Operations on [0, 1] NCHW images that every layer shares."""

import math
from collections.abc import Sequence
from hashlib import sha256

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.errors import InputError

Size = tuple[int, int]

_MOST_SHRINKING = 16  # in one step; CUDA's antialiasing runs out of shared memory at factors not far above


def as_size(size: int | Sequence[int]) -> Size:
    """(height, width) from a pair or from the side of a square."""
    return (size, size) if isinstance(size, int) else (size[-2], size[-1])


def resize(images: Tensor, size: int | Sequence[int], mode: str = "bilinear") -> Tensor:
    """Resize without cropping, antialiased. Differentiable; bicubic results may overshoot [0, 1]."""
    height, width = as_size(size)
    if images.shape[-2:] == (height, width):
        return images
    if images.shape[-2] > _MOST_SHRINKING * height or images.shape[-1] > _MOST_SHRINKING * width:
        between = [
            max(new, -(-old // _MOST_SHRINKING)) for old, new in zip(images.shape[-2:], (height, width), strict=True)
        ]
        return resize(resize(images, between, mode), size, mode)
    shrinks = height < images.shape[-2] or width < images.shape[-1]
    wide = images.to(torch.promote_types(images.dtype, torch.float32))
    # Enlarging bilinearly gives the same pixels without the filter, and is much faster.
    antialias = shrinks or mode == "bicubic"
    return F.interpolate(wide, (height, width), mode=mode, antialias=antialias).to(images.dtype)


def to_uint8(images: Tensor) -> Tensor:
    wide = images.to(torch.promote_types(images.dtype, torch.float32))
    return (wide.clamp(0, 1) * 255).round().to(torch.uint8)


def quantize(images: Tensor) -> Tensor:
    """The nearest images on the 8-bit grid: exactly what a PNG of them reads back as."""
    # By a tensor: for a number, CUDA multiplies by its reciprocal, which rounds differently.
    return to_uint8(images).to(images.dtype) / images.new_full((), 255)


def straight_through(result: Tensor, images: Tensor) -> Tensor:
    """The value of `result` with the gradient of `images`: BPDA with the identity (Athalye et al., 2018)."""
    return result.detach() + (images - images.detach())


def per_image(values: Tensor) -> Tensor:
    """Reshape (N,) to broadcast over (N, C, H, W)."""
    return values.view(-1, 1, 1, 1)


def checked_pixels(images: Tensor, tolerance: float = 1e-3, undone: bool = False) -> Tensor:
    """`images` clamped to [0, 1], after refusing anything further out than rounding error."""
    if not isinstance(images, Tensor) or images.ndim != 4 or images.shape[1] not in (1, 3):
        found = f"shape {tuple(images.shape)}" if isinstance(images, Tensor) else type(images).__name__
        raise InputError(f"Images must be one tensor of shape (N, 3 or 1, H, W), not {found}.")
    if not images.is_floating_point():
        raise InputError(f"Images must be floating point in [0, 1], not {images.dtype}. Divide them by 255.")
    if images.numel():
        low, high = torch.stack(images.detach().aminmax()).tolist()
        if not math.isfinite(low + high):
            raise InputError("The images hold NaN or infinite pixels. Check the loader's transforms.")
        tolerance = max(tolerance, torch.finfo(images.dtype).eps)
        if low < -tolerance or high > 1 + tolerance:
            advice = (
                "That is after undoing mean= and std=, so check that they are the loader's."
                if undone
                else "If the loader normalises them, give its mean= and std= to ACACallback or ACATransform, "
                "or normalise inside the model. Divide 0-255 images by 255, and clamp after a bicubic resize."
            )
            raise InputError(f"Pixels must lie in [0, 1], but range from {low:.3g} to {high:.3g}. {advice}")
    return images.clamp(0, 1)


def with_channels(images: Tensor, channels: int) -> Tensor:
    """Grey to colour by repeating, colour to grey by averaging."""
    return images.mean(1, keepdim=True) if channels == 1 else images.expand(-1, channels, -1, -1)


def pixel_digest(image: Tensor) -> str:
    """Identifies an image by its shape and its pixels in float32."""
    pixels = image.detach().to("cpu", torch.float32).numpy()
    return sha256(repr(pixels.shape).encode() + pixels.tobytes()).hexdigest()


def warp(
    images: Tensor,
    scale_x: Tensor,
    scale_y: Tensor,
    angle: Tensor,
    *,
    shift: tuple[Tensor, Tensor] | None = None,
    shear: Tensor | float = 0.0,
    mode: str = "bilinear",
    padding: str = "reflection",
) -> Tensor:
    """Resample each image through its own affine map, given as (N,) tensors.

    A scale above 1 shows more of the image, and a negative one mirrors it. A shift of 1 is half a side.
    """
    aspect = images.shape[-1] / images.shape[-2]
    shift_x, shift_y = shift or (torch.zeros_like(angle),) * 2
    entries = (
        *(scale_x * angle.cos(), -scale_y * (angle + shear).sin() / aspect, shift_x),
        *(scale_x * angle.sin() * aspect, scale_y * (angle + shear).cos(), shift_y),
    )
    with torch.autocast(images.device.type, enabled=False):  # Half precision would move pixels.
        matrices = torch.stack(entries, 1).view(-1, 2, 3).to(images.dtype)
        grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
        return F.grid_sample(images, grid, mode=mode, padding_mode=padding, align_corners=False)
