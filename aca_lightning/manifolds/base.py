"""A diffusion model seen as a manifold of images."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from aca_lightning.errors import InputError
from aca_lightning.models.classifier import input_dtype, weights_digest
from aca_lightning.models.placement import frozen_copy
from aca_lightning.pixels import Size


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware computes in it natively, else float32."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


class Manifold(nn.Module, ABC):
    """Inputs and outputs keep the caller's dtype; only the networks run in the manifold's own.

    Args:
        alphas: The share of signal variance left at each training timestep (the cumulative product).
        prediction: What the network returns: "epsilon", "v_prediction" or "sample".
        native_size: The image side that it was trained on.
        multiple: Image sides must be multiples of this.
    """

    conditional = False
    """Whether `embed` works and `predict` reads its result."""

    spread = 1.0
    """About the standard deviation of clean latents."""

    cpu_pixels = 40_000
    """How many pixels to differentiate through at once on a CPU: about 2 GB of a full-size network."""

    largest_scale = 1
    """How many times its native size a short chain still works at."""

    def __init__(self, alphas: Sequence[float], prediction: str, native_size: int, multiple: int) -> None:
        super().__init__()
        if prediction not in ("epsilon", "v_prediction", "sample"):
            raise InputError(f"A diffusion model that predicts {prediction!r} cannot serve as a manifold.")
        self.alphas, self.prediction = list(alphas), prediction
        self.native_size, self.multiple = native_size, multiple
        self._placements: dict[tuple[torch.device, torch.dtype], Any] = {}

    @abstractmethod
    def encode(self, images: Tensor) -> Tensor:
        """[0, 1] RGB images -> clean latents."""

    @abstractmethod
    def decode(self, latents: Tensor) -> Tensor:
        """Clean latents -> RGB images, not clipped to [0, 1]."""

    @abstractmethod
    def predict(self, latents: Tensor, timestep: Tensor, text: Tensor | None) -> Tensor:
        """The network's raw output."""

    def embed(self, prompts: Sequence[str]) -> Tensor:
        raise InputError("This manifold is unconditional, so it takes no prompts.")

    @property
    def dtype(self) -> torch.dtype:
        return input_dtype(self, torch.float32)

    def noise(self, latents: Tensor, timestep: int, text: Tensor | None = None) -> Tensor:
        """The noise that the model sees in `latents`, whatever its network predicts."""
        times = torch.full((len(latents),), timestep, device=latents.device)
        text = None if text is None else text.to(self.dtype)
        output = self.predict(latents.to(self.dtype), times, text).to(latents.dtype)
        signal, spread = math.sqrt(self.alphas[timestep]), math.sqrt(1 - self.alphas[timestep])
        if self.prediction == "v_prediction":
            return signal * output + spread * latents
        return (latents - signal * output) / spread if self.prediction == "sample" else output

    def fit_size(self, size: Sequence[int], side: float) -> Size:
        """A size that the networks accept, with about the aspect of `size` and the area of `side` squared."""
        scale = side / math.sqrt(size[-2] * size[-1]) / self.multiple
        return self.multiple * max(1, round(size[-2] * scale)), self.multiple * max(1, round(size[-1] * scale))

    def placed(self, device: torch.device, dtype: torch.dtype) -> Self:
        """A frozen copy on `device` in `dtype`, kept for the next call. This one is never cast or moved."""
        if (device, dtype) not in self._placements:
            self._placements.clear()
            self._placements[device, dtype] = placed = frozen_copy(self, device, dtype)
            vars(placed).pop("fingerprint", None)  # Its weights may have been rounded.
        return self._placements[device, dtype]

    @cached_property
    def fingerprint(self) -> str:
        """Identifies the schedule, configuration and weights, wherever they were loaded from."""
        configs = (getattr(network, "config", None) for network in self.children())
        settings = [sorted(item for item in c.items() if item[0][0] != "_") for c in configs if isinstance(c, dict)]
        return weights_digest(self, repr((self.alphas, self.prediction, settings)))
