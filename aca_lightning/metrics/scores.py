"""Perceptual scores that need a network: similarity to the source, and no-reference image quality."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aca_lightning.errors import InputError, loading
from aca_lightning.models.classifier import IMAGENET_MEAN, IMAGENET_STD, Classifier
from aca_lightning.names import create
from aca_lightning.pixels import resize


class Score(nn.Module):
    """`prepare` does the work on the sources once, however many attacks are compared with them."""

    no_reference = False
    """If so, `prepare` returns the sources' own scores, which are recorded too."""

    def prepare(self, sources: Tensor) -> Tensor:
        return sources

    def forward(self, images: Tensor, prepared: Tensor) -> Tensor:
        raise NotImplementedError


class DinoSimilarity(Score):
    """The cosine between the DINOv2 class tokens of result and source, at 224 px."""

    def __init__(self, model: str = "facebook/dinov2-small") -> None:
        from transformers import AutoModel

        super().__init__()
        with loading("DINOv2 model (--metrics with no names does without it)", model):
            network = AutoModel.from_pretrained(model, dtype=torch.float32)
        self.reader = Classifier(network, size=224, mean=IMAGENET_MEAN, std=IMAGENET_STD, interpolation="bicubic")

    def prepare(self, sources: Tensor) -> Tensor:
        network: Any = self.reader.network
        return network(pixel_values=self.reader.preprocess(sources).to(network.dtype)).pooler_output.float()

    def forward(self, images: Tensor, prepared: Tensor) -> Tensor:
        return F.cosine_similarity(self.prepare(images), prepared)


class LPIPS(Score):
    """Lower is closer. Images under 64 px are enlarged to that, as the networks need it."""

    def __init__(self, network: Any = "alex") -> None:
        from torchmetrics.image import LearnedPerceptualImagePatchSimilarity

        super().__init__()
        with loading("LPIPS network", network):
            self.network = LearnedPerceptualImagePatchSimilarity(network).net

    def prepare(self, sources: Tensor) -> Tensor:
        return resize(sources, [max(64, side) for side in sources.shape[-2:]])

    def forward(self, images: Tensor, prepared: Tensor) -> Tensor:
        dtype = next(self.parameters()).dtype
        return self.network(self.prepare(images).to(dtype), prepared.to(dtype), normalize=True).flatten()


class Quality(Score):
    """One of pyiqa's no-reference scores at 224 px, as in the ACA paper's Table 3. Higher is better."""

    no_reference = True

    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            import pyiqa
        except ImportError as error:
            raise InputError(
                f"The score {name} needs pyiqa, whose licence is non-commercial. In the checkout, run: "
                "pip install '.[iqa]'"
            ) from error
        with loading("pyiqa model", name):
            self.metric = pyiqa.create_metric(name, device="cpu")

    def prepare(self, sources: Tensor) -> Tensor:
        return self.metric(resize(sources, 224).clamp(0, 1).float()).flatten()

    def forward(self, images: Tensor, prepared: Tensor) -> Tensor:
        return self.prepare(images)


_SCORES: dict[str, Callable[..., Score]] = {
    "dinov2": DinoSimilarity,
    "lpips": LPIPS,
    "nima-ava": partial(Quality, "nima"),
    "hyperiqa": partial(Quality, "hyperiqa"),
    "musiq-ava": partial(Quality, "musiq-ava"),
    "musiq-koniq": partial(Quality, "musiq"),
    "tres": partial(Quality, "tres"),
}


def create_score(name: str, **settings: Any) -> Score:
    return create("metric", _SCORES, name, settings).eval()
