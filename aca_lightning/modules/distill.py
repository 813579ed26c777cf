"""Distilling a pixel diffusion model into a small denoiser."""

from collections import deque
from pathlib import Path
from random import choice
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.data import open_images
from aca_lightning.errors import InputError
from aca_lightning.manifolds import fastest_dtype, load_manifold
from aca_lightning.manifolds.ddim import timestep_at
from aca_lightning.manifolds.distilled import DistilledManifold
from aca_lightning.manifolds.pixel import PixelManifold
from aca_lightning.models.checkpoints import write_checkpoint
from aca_lightning.modules.training import Training
from aca_lightning.pixels import per_image

_MEMORY = 512


class Distillation(Training):
    """Teaches a small network the teacher's noise predictions over a narrow range of noise levels.

    The teacher's answers are precise but dear, so they are remembered and reused. Each step takes one such
    batch, and one fresh batch whose target is the true noise, which keeps the student from memorising.

    Args:
        data: Images at the teacher's size. Labels are not used.
        out: A new folder for the denoiser, which `ACA.fast(manifold=...)` reads.
        teacher: A pixel diffusion model: a Hub id or a diffusers folder.
        noise: The lowest and highest ratio of noise to signal to learn.
        width: Channels of the student's first stage.
        teacher_interval: The teacher labels one batch in this many.
        batch_size: Fresh images per step and process.
        learning_rate: Adam's peak.
        workers: Processes that read images.
        seed: For the order of the images.
    """

    def __init__(
        self,
        data: Any,
        out: str | Path,
        *,
        teacher: str = "google/ddpm-cifar10-32",
        noise: tuple[float, float] = (0.15, 0.7),
        width: int = 48,
        teacher_interval: int = 16,
        batch_size: int = 16,
        learning_rate: float = 2e-3,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        full = load_manifold(teacher)
        if not isinstance(full, PixelManifold) or full.prediction != "epsilon" or full.channels != 3:
            raise InputError(f"{teacher} is not a colour pixel model that predicts noise, so it cannot be distilled.")
        first, last = (timestep_at(full, level) for level in noise)
        settings: dict[str, Any] = {"first": first, "native_size": full.native_size, "width": width}
        settings["alphas"] = full.alphas[: last + 1]
        student = DistilledManifold(**settings)
        config = {"teacher": teacher, "manifold": settings}
        choices = {**config, "teacher_interval": teacher_interval, "learning_rate": learning_rate}
        super().__init__(
            student, open_images(data, training=True), out, choices, batch_size=batch_size, workers=workers, seed=seed
        )
        if self.images[0][0].shape[1:] != (full.native_size,) * 2:
            raise InputError(f"The teacher knows images of {full.native_size} px. Pass --size {full.native_size}.")
        self.manifolds = (student, full)  # In a tuple, so that Lightning neither trains nor saves the teacher.
        self.config = config
        self.teacher_interval, self.learning_rate = teacher_interval, learning_rate
        self.lessons: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_MEMORY)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        student, teacher = self.manifolds
        clean = student.encode(batch[0])
        times = torch.randint(student.first, len(student.alphas), (len(clean),), device=self.device)
        alphas, noise = per_image(clean.new_tensor(student.alphas)[times]), torch.randn_like(clean)
        fresh = (alphas.sqrt() * clean + (1 - alphas).sqrt() * noise, times, noise)
        if batch_idx % self.teacher_interval == 0 or not self.lessons:
            placed = teacher.placed(self.device, fastest_dtype(self.device))
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                self.lessons.append((*fresh[:2], placed.predict(fresh[0].to(placed.dtype), times, None).to(noise)))
        noisy, times, wanted = (torch.cat(pair) for pair in zip(fresh, choice(self.lessons), strict=True))
        loss = F.mse_loss(student.predict(noisy, times, None).float(), wanted.float())
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate, betas=(0.9, 0.99), fused=True)

    def save(self) -> None:
        write_checkpoint(self.out, "denoiser", self.manifolds[0].network, **self.config)
