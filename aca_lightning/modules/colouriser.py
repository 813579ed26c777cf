"""Training a small colouriser for cAdv."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from aca_lightning.attacks.aids.colour import CENTRED_LAB
from aca_lightning.attacks.aids.colouriser import BINS, Colouriser
from aca_lightning.data import open_images
from aca_lightning.errors import InputError
from aca_lightning.models.checkpoints import write_checkpoint
from aca_lightning.modules.training import Training
from aca_lightning.pixels import per_image, with_channels
from aca_lightning.randomness import Draws


class ColouriserTraining(Training):
    """Teaches the published architecture, narrowed, to paint images from lightness and up to 10% of their colours.

    Args:
        data: Images of one size, whose sides are multiples of 8. Labels are not used.
        out: A new folder for the colouriser, which `cadv-local(colouriser=...)` reads.
        width: Of the first stage; the published network has 64.
        batch_size: Images per step and process.
        learning_rate: Adam's peak.
        workers: Processes that read images.
        seed: For the order of the images, and their hints.
    """

    def __init__(
        self,
        data: Any,
        out: str | Path,
        *,
        width: int = 8,
        batch_size: int = 64,
        learning_rate: float = 3e-3,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        images, choices = open_images(data, training=True), {"width": width, "learning_rate": learning_rate}
        if any(side % 8 for side in images[0][0].shape[1:]):
            raise InputError("The colouriser needs sides that are multiples of 8. Pass --size.")
        super().__init__(Colouriser(width), images, out, choices, batch_size=batch_size, workers=workers, seed=seed)
        self.learning_rate = learning_rate

    def training_step(self, batch: Any) -> Tensor:
        network: Any = self.network
        images = with_channels(batch[0], 3)
        with torch.autocast(self.device.type, enabled=False):
            lightness, colours = CENTRED_LAB.of(images).split([1, 2], 1)
        draws = Draws(images, self.seed, self.current_epoch, "hints")
        mask = (draws.uniform(*lightness.shape[1:]) < 0.1 * per_image(draws.uniform()) ** 3).to(colours)
        painted, features = network(lightness, mask * colours, mask - 0.5)
        a, b = ((colours[..., ::4, ::4].clamp(-1, 1) + 1) / 2 * (BINS - 1)).round().long().unbind(1)
        distribution = F.cross_entropy(network["model_class"](features), a * BINS + b)
        loss = 10 * F.l1_loss(painted.to(colours), colours) + 0.1 * distribution
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.learning_rate)

    def save(self) -> None:
        write_checkpoint(self.out, "colouriser", self.network)
