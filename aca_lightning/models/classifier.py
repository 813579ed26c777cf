"""A network with its preprocessing inside."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from aca_lightning.errors import InputError
from aca_lightning.pixels import as_size, resize

Statistic = float | Sequence[float] | Tensor

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def channel_statistic(values: Statistic) -> Tensor:
    """A mean or std, shaped to broadcast over NCHW."""
    return torch.as_tensor(values, dtype=torch.float64, device="cpu").view(1, -1, 1, 1)


def logits_of(output: Any) -> Tensor:
    """The (N, classes) tensor in a model's output, in float32 or wider."""
    # By name, never by position: a Hugging Face output starts with the loss when it has one.
    logits = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    if not isinstance(logits, Tensor) or logits.ndim != 2 or logits.shape[1] < 2:
        found = f"shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else type(output).__name__
        raise InputError(
            f"The model returned {found}, not logits of shape (images, classes) for two or more classes. "
            "Return such a tensor or an output with a 'logits' entry, or wrap the model in a function "
            "that does."
        )
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def input_dtype(model: object, default: torch.dtype) -> torch.dtype:
    """The dtype of a module's weights, which its input must match."""
    tensors = chain(model.parameters(), model.buffers()) if isinstance(model, nn.Module) else ()
    return next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), default)


def weights_digest(model: nn.Module, context: str = "") -> str:
    """Identifies a module's weights and buffers, whatever their names and device, and the `context`."""
    digest = sha256(context.encode())
    for tensor in chain(model.parameters(), model.buffers()):
        digest.update(tensor.detach().to("cpu", torch.float32).contiguous().view(-1).numpy().data)
    return digest.hexdigest()


class Classifier(nn.Module):
    """Maps [0, 1] NCHW images of any size to logits: resize without cropping, normalise, run.

    Args:
        network: Returns logits, or an output with a `logits` entry.
        size: The size that the network reads; None passes images as they are.
        mean, std: The normalisation that the network was trained with.
        class_names: One name per output, if known.
        interpolation: "bilinear" or "bicubic".
        architecture: From which `models.architectures.build` makes the network again, if it can.
    """

    def __init__(
        self,
        network: nn.Module,
        *,
        size: int | Sequence[int] | None = None,
        mean: Statistic = 0.0,
        std: Statistic = 1.0,
        class_names: Sequence[str] | None = None,
        interpolation: str = "bilinear",
        architecture: str | dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.network = network
        self.input_size = None if size is None else as_size(size)
        # Not buffers: casting the network to half precision must not round its normalisation.
        self.input_mean, self.input_std = channel_statistic(mean), channel_statistic(std)
        self.class_names = None if class_names is None else list(class_names)
        self.interpolation, self.architecture = interpolation, architecture

    def preprocess(self, images: Tensor) -> Tensor:
        """The images as the network sees them."""
        images = images.to(torch.promote_types(images.dtype, torch.float32))
        if self.input_size is not None:
            images = resize(images, self.input_size, self.interpolation)
        return self.normalize(images)

    def normalize(self, images: Tensor) -> Tensor:
        mean, std = (value.to(images, non_blocking=True) for value in (self.input_mean, self.input_std))
        return (images - mean) / std

    def forward(self, images: Tensor) -> Tensor:
        return logits_of(self.network(self.preprocess(images).to(input_dtype(self.network, images.dtype))))
