"""Per-image PSNR and SSIM of [0, 1] NCHW images, and the floor that keeps an edit honest."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.errors import InputError
from aca_lightning.isolation import without_cudnn
from aca_lightning.pixels import per_image, quantize, resize

MAX_PSNR = 100.0
"""Stands for the infinite PSNR of an unchanged image, so that means stay finite."""

SMALL_SIDE = 64
_ROUND_TRIP_PSNR = 40.0
_BAND_PIXELS, _REACH = 2**18, 5
# Results stay this far inside the floor, so that they are still inside after a cast to half precision.
_SPARE_PSNR, _SPARE_SSIM = 0.04, 0.002


def psnr(images: Tensor, sources: Tensor) -> Tensor:
    """-10 log10 of each image's mean squared error, in dB."""
    return (-10 * (images - sources).square().mean((1, 2, 3)).log10()).clamp(max=MAX_PSNR)


def local_mean(maps: Tensor, sigma: float = 1.5) -> Tensor:
    """A Gaussian blur of each channel, mirrored at the edges."""
    reach, channels = int(3.5 * sigma + 0.5), maps.shape[1]
    taps = torch.arange(-reach, reach + 1, dtype=maps.dtype, device=maps.device)
    window = (-0.5 * (taps / sigma) ** 2).softmax(0).repeat(channels, 1, 1, 1)
    maps = F.pad(maps, (reach,) * 4, mode="reflect" if min(maps.shape[-2:]) > reach else "replicate")
    with without_cudnn():  # It may compute in TF32, which is too coarse for variances.
        maps = F.conv2d(maps.contiguous(memory_format=torch.channels_last), window, groups=channels)
        return F.conv2d(maps, window.transpose(2, 3), groups=channels)


def _ssim_along(sources: Tensor, edits: Tensor, rows: slice = slice(None)) -> Callable[[Tensor | float], Tensor]:
    """SSIM(sources + s edits, sources) on `rows`, as a function of s. The local moments are computed once."""
    x = sources - 0.5  # Centred, so that the variances lose fewer digits.
    maps = local_mean(torch.cat([x, edits, x * x, edits * edits, x * edits], 1))
    mean, shift, square, edit_square, product = (part.contiguous() for part in maps[:, :, rows].chunk(5, 1))
    variance, edit_variance = (square - mean**2).clamp(min=0), (edit_square - shift**2).clamp(min=0)
    covariance, mean = product - mean * shift, mean + 0.5
    light, light_slope, light_loss = 2 * mean**2 + 0.01**2, 2 * mean * shift, shift**2
    contrast, contrast_slope = 2 * variance + 0.03**2, 2 * covariance

    def at(s: Tensor | float) -> Tensor:
        a, b = light + s * light_slope, contrast + s * contrast_slope
        return (a * b / ((a + s**2 * light_loss) * (b + s**2 * edit_variance))).mean((1, 2, 3))

    return at


def ssim(images: Tensor, sources: Tensor) -> Tensor:
    """Each image's SSIM under an 11 px Gaussian window, as torchmetrics defines it."""
    height, width = images.shape[-2:]
    band, means = max(64, _BAND_PIXELS // width), []
    for first in range(0, height, band):  # A whole photograph's moments would take 30 times its memory.
        top, last = max(0, first - _REACH), min(height, first + band)
        image, source = images[:, :, top : last + _REACH], sources[:, :, top : last + _REACH]
        means.append((last - first) / height * _ssim_along(source, image - source, slice(first - top, last - top))(1.0))
    return torch.stack(means).sum(0)


def is_small(images: Tensor) -> bool:
    return max(images.shape[-2:]) <= SMALL_SIDE


def is_enlarged(images: Tensor) -> Tensor:
    """Which images hold no more detail than 64 px can: they survive a round trip through that size."""
    height, width = images.shape[-2:]
    small = (min(height, SMALL_SIDE), min(width, SMALL_SIDE))
    rows, columns = ((images.diff(dim=d).abs().amax((1, 5 - d)) > 1e-3).sum(1) for d in (2, 3))
    blocky = (rows < SMALL_SIDE) & (columns < SMALL_SIDE)  # enlarged by repeating pixels

    def round_trip(size: tuple[int, int]) -> Tensor:
        once = resize(resize(images, size, "bicubic"), (height, width), "bicubic")
        # A second pass on the remainder restores what the filters dimmed but 64 px can hold.
        return once + resize(resize(images - once, size, "bicubic"), (height, width), "bicubic")

    return blocky | (psnr(round_trip(small), images) >= _ROUND_TRIP_PSNR)


@dataclass(frozen=True)
class Floor:
    """The least fidelity at which a result still counts as a picture of its source.

    Args:
        small_psnr: For images up to 64 px, and for larger ones with no more detail than that.
        psnr: For all other images.
        ssim: For images above 64 px.
    """

    small_psnr: float = 30.0
    psnr: float = 24.0
    ssim: float = 0.80

    def __post_init__(self) -> None:
        if not (0 <= self.small_psnr <= 50 and 0 <= self.psnr <= 50 and 0 < self.ssim < 1):
            raise InputError("A floor's PSNRs must lie between 0 and 50 dB, and its SSIM between 0 and 1.")

    def of(self, sources: Tensor) -> "Limits":
        least = sources.new_full((len(sources),), self.small_psnr)
        if is_small(sources):
            return Limits(sources, least, None)
        return Limits(sources, least.where(is_enlarged(sources), self.psnr), self.ssim)


@dataclass(frozen=True)
class Limits:
    """A floor as it applies to one batch of sources."""

    sources: Tensor
    psnr: Tensor
    ssim: float | None

    def admit(self, psnr: Tensor, ssim: Tensor | float) -> Tensor:
        """Which images, given their PSNR and SSIM, are inside the floor."""
        return (psnr >= self.psnr) & (self.ssim is None or ssim >= self.ssim)

    def hold(self, images: Tensor) -> Tensor:
        """Shrink each edit that leaves the floor. Gradients take the factor for a constant."""
        edits = images - self.sources
        return self.sources + self._largest_scale(edits) * edits

    @torch.no_grad()
    def _largest_scale(self, edits: Tensor) -> Tensor:
        """The largest factor up to 1 on each edit that stays inside, with room for rounding. (N, 1, 1, 1)."""
        error = edits.square().mean((1, 2, 3))
        scale = per_image((10 ** (-(self.psnr + 1.5 * _SPARE_PSNR) / 10) / error).sqrt().clamp(max=1))
        if self.ssim is None:
            return scale
        similarity = _ssim_along(self.sources, edits)
        wanted = min(self.ssim + 3 * _SPARE_SSIM, (self.ssim + 1) / 2)
        for _ in range(3):  # 1/SSIM - 1 grows nearly as a power of the scale, so this converges fast.
            loss = (1 / similarity(scale).clamp(min=1e-3) - 1).clamp(min=1e-9)
            scale = scale * per_image(((1 / wanted - 1) / loss).clamp(max=1) ** 0.65)
        return scale

    @torch.no_grad()
    def enforce(self, images: Tensor) -> Tensor:
        """8-bit images inside the floor: each edit shrinks until its rounded pixels pass."""
        edits, result = images - self.sources, quantize(images)
        spare = min(_SPARE_SSIM, (1 - (self.ssim or 0)) / 4)
        for attempt in range(11):
            similarity = 1.0 if self.ssim is None else ssim(result, self.sources)
            inside = self.admit(psnr(result, self.sources) - _SPARE_PSNR, similarity - spare)
            if inside.all():
                break
            scale = max(0.0, 1 - 2.0 ** (attempt - 9))  # 0.998, 0.996, 0.992, ..., 0
            result = result.where(per_image(inside), quantize(self.sources + scale * edits))
        return result
