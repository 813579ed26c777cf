"""HGD: the high-level representation guided denoiser (Liao et al., 2018)."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aca_lightning.defenses.base import Purifier
from aca_lightning.errors import InputError
from aca_lightning.isolation import private_randomness
from aca_lightning.models.checkpoints import read_checkpoint
from aca_lightning.models.classifier import IMAGENET_MEAN, IMAGENET_STD, Statistic, channel_statistic
from aca_lightning.models.weights import load_state, read_state
from aca_lightning.pixels import resize
from aca_lightning.randomness import Draws
from aca_lightning.settings import describe

_PUBLISHED: dict[str, tuple[Statistic, Statistic]] = {
    "denoise_res_015": (IMAGENET_MEAN, IMAGENET_STD),
    "denoise_rex_001": (IMAGENET_MEAN, IMAGENET_STD),
    "denoise_inres_014": (0.5, 0.5),
    "denoise_incepv3_012": (0.5, 0.5),
}


class _Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv, self.bn = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x)).relu()


def _stage(inputs: int, outputs: int, units: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(_Unit(inputs, outputs, stride), *(_Unit(outputs, outputs, 1) for _ in range(units - 1)))


class Denoiser(nn.Module):
    """A U-Net on [0, 1] images that adds its correction to its normalised input. Names are the published keys."""

    def __init__(self, width: int = 64, mean: Statistic = 0.5, std: Statistic = 0.5) -> None:
        super().__init__()
        widths, depths = [width * factor for factor in (1, 2, 4, 4, 4)], (2, 3, 3, 3, 3)
        self.fwd = nn.ModuleList(_stage([3, *widths][i], widths[i], depths[i], 2 if i else 1) for i in range(5))
        self.back = nn.ModuleList(_stage(widths[i + 1] + widths[i], widths[i], depths[i]) for i in range(4))
        self.final = nn.Conv2d(width, 3, 1, bias=False)
        self.input_mean, self.input_std = channel_statistic(mean), channel_statistic(std)

    def forward(self, images: Tensor) -> Tensor:
        mean, std = self.input_mean.to(images), self.input_std.to(images)
        x, skips = ((images - mean) / std).to(self.final.weight.dtype), []
        for stage in self.fwd:
            skips.append(x := stage(x))
        for stage, skip in zip(reversed(self.back), reversed(skips[:-1]), strict=True):
            x = F.interpolate(x, skip.shape[-2:], mode="bilinear", align_corners=True)
            x = stage(torch.cat([x, skip], 1))
        return images + std * self.final(x)


@dataclass(kw_only=True, eq=False)
class HGDLocal(Purifier):
    """A denoiser that `aca train-hgd` made.

    Args:
        weights: Its folder.
    """

    weights: str | Path
    differentiable: ClassVar[bool] = True
    deterministic: ClassVar[bool] = True

    @property
    def substitute(self) -> str | None:
        return "one locally trained denoiser before the victim, in place of the four published pairs"

    def _load(self) -> tuple[nn.Module, Any]:
        config, state = read_checkpoint(Path(self.weights), "hgd")
        return load_state(Denoiser(config["width"]), state), config["size"]

    @cached_property
    def _loaded(self) -> tuple[nn.Module, Any]:
        with torch.inference_mode(False), private_randomness(torch.device("cpu")):
            network, size = self._load()
            return network.eval().requires_grad_(False), size

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "weights": describe(self._loaded[0])}

    def check(self, images: Tensor) -> None:
        size = self._loaded[1]
        if max(size) <= 64 < max(images.shape[-2:]):
            raise InputError(f"The denoiser {self.weights} is for images of {size} px. Train one at this size.")

    def purify(self, images: Tensor, draws: Draws) -> Tensor:
        network, size = self._loaded
        with torch.inference_mode(False):
            network.to(images.device, images.dtype)
        return network(resize(images, size))


@dataclass(kw_only=True, eq=False)
class HGD(HGDLocal):
    """One of the published image denoisers.

    Args:
        weights: Its `.ckpt` file, under its published name, which tells its normalisation.
    """

    @property
    def substitute(self) -> str | None:
        return "one published denoiser before the victim, in place of all four with their own classifiers"

    def _load(self) -> tuple[nn.Module, Any]:
        if Path(self.weights).stem not in _PUBLISHED:
            raise InputError(
                f"hgd reads the files {', '.join(_PUBLISHED)} (.ckpt) from github.com/lfz/Guided-Denoise under "
                f"those names, not {self.weights}. For a denoiser that you trained, use hgd-local."
            )
        # Where the denoisers are numbered, the first acts on the image and a second on features.
        state = {key: value for key, value in read_state(self.weights).items() if "denoise.1." not in key}
        return load_state(Denoiser(64, *_PUBLISHED[Path(self.weights).stem]), state), (299, 299)
