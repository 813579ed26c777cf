"""Dividing images into regions: by ADE20K's classes, or by clusters of DINOv2's features."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.errors import InputError, loading
from aca_lightning.metrics.fidelity import is_small
from aca_lightning.models.classifier import IMAGENET_MEAN, IMAGENET_STD, Classifier
from aca_lightning.models.placement import Placement
from aca_lightning.pixels import resize

UPERNET = "openmmlab/upernet-swin-tiny"
DINOV2 = "facebook/dinov2-small"
ADE_CLASSES = 150


class Segmenter:
    """A transformers model of ADE20K's 150 classes, which reads images at `size`."""

    def __init__(self, name: str, size: int) -> None:
        from transformers import AutoModelForSemanticSegmentation

        with loading("segmenter (the attack's -local variant does without it)", name):
            network = AutoModelForSemanticSegmentation.from_pretrained(name, dtype=torch.float32)
        if network.config.num_labels != ADE_CLASSES:
            raise InputError(f"{name} has {network.config.num_labels} classes, not the {ADE_CLASSES} of ADE20K.")
        self._placement = Placement(Classifier(network, size=size, mean=IMAGENET_MEAN, std=IMAGENET_STD))

    @torch.no_grad()
    def __call__(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Each pixel's winning probability and class, both (N, H, W)."""
        reader, winners = self._placement.beside(images), []
        for part in images.split(1 if images.device.type == "cpu" else 8):  # The logits are 150 channels deep.
            winners.append(reader.network(pixel_values=reader.preprocess(part)).logits.softmax(1).max(1, keepdim=True))
        confidence, classes = (torch.cat(parts).to(images) for parts in zip(*winners, strict=True))
        return resize(confidence, images.shape)[:, 0], F.interpolate(classes, images.shape[2:])[:, 0].long()


class Patches:
    """DINOv2's patch features, which cluster by what the patches show."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModel

        with loading("DINOv2 model", name):
            network = AutoModel.from_pretrained(name, dtype=torch.float32)
        self._placement = Placement(Classifier(network, mean=IMAGENET_MEAN, std=IMAGENET_STD))

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """(N, patches, features), of unit length, on a square grid."""
        reader: Any = self._placement.beside(images)
        grid = 8 if is_small(images) else 16
        pixels = reader.normalize(resize(images, grid * reader.network.config.patch_size))
        return F.normalize(reader.network(pixel_values=pixels).last_hidden_state[:, -(grid**2) :], dim=2)


def spread(values: Tensor, images: Tensor) -> Tensor:
    """(N, C, patches) values on the pixels of `images`."""
    grid = round(values.shape[2] ** 0.5)
    return resize(values.unflatten(2, (grid, grid)).to(images), images.shape)
