"""A convolutional network's activations under VGG's names, and the cross-layer Gram matrices between them."""

import math
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aca_lightning.errors import InputError
from aca_lightning.models import Classifier, load_classifier
from aca_lightning.models.placement import Placement
from aca_lightning.pixels import resize, with_channels

VGG19 = "torchvision/vgg19.IMAGENET1K_V1"
LOCAL_FEATURES = "timm/resnet18.a1_in1k"

Layer = tuple[int, int]
"""(2, 1) is relu2_1: the first activation at the second resolution."""

_ACTIVATIONS = nn.ReLU, nn.ReLU6, nn.LeakyReLU, nn.SiLU, nn.GELU, nn.Hardswish
_SMALLEST = 32


class _Enough(Exception):
    """Ends a forward pass at the last layer that is wanted."""


class Features:
    def __init__(self, network: Any) -> None:
        if isinstance(network, str | Path):
            network = load_classifier(network)
        self.network = network
        self._placement = Placement(network if isinstance(network, Classifier) else Classifier(network))

    def __call__(self, images: Tensor, last: Layer) -> dict[Layer, Tensor]:
        """The activations up to `last`, or all if the network has fewer. Images are only shrunk to its size."""
        classifier = self._placement.beside(images)
        scale = min(1, math.sqrt(math.prod(classifier.input_size or [math.inf]) / images[0, 0].numel()))
        images = resize(with_channels(images, 3), [max(_SMALLEST, round(scale * side)) for side in images.shape[-2:]])
        found: dict[Layer, Tensor] = {}

        def keep(module: nn.Module, inputs: Any, output: Tensor) -> None:
            if output.ndim != 4 or (found and output.shape[2:].numel() == 1):  # such as a squeeze-and-excite gate
                return
            stage, place = next(reversed(found), (0, 0))
            same = bool(found) and output.shape[2:] == found[stage, place].shape[2:]
            found[layer := (stage, place + 1) if same else (stage + 1, 1)] = output
            if layer >= last:
                raise _Enough

        with ExitStack() as hooks, suppress(_Enough):
            for module in classifier.modules():
                if isinstance(module, _ACTIVATIONS):
                    hooks.enter_context(module.register_forward_hook(keep))
            classifier.network(classifier.normalize(images))
        if (3, 1) not in found:
            raise InputError("features must be a convolutional network with activations at three or more resolutions.")
        return found


def cross_grams(maps: Sequence[Tensor]) -> list[Tensor]:
    """G_l = F_l F_(l+1)^T / (H_l W_l), with the deeper map enlarged. Each is (N, C_l, C_(l+1))."""
    grams = []
    for shallow, deep in pairwise(maps):
        deep = F.interpolate(deep, shallow.shape[2:], mode="bilinear") if deep.shape[2:] != shallow.shape[2:] else deep
        grams.append(torch.bmm(shallow.flatten(2), deep.flatten(2).mT) / shallow.shape[2:].numel())
    return grams
