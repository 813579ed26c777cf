"""Training an HGD denoiser."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from aca_lightning.attacks import AttackLike, as_attack, create_attack
from aca_lightning.data import open_images, sample_image
from aca_lightning.defenses.hgd import Denoiser
from aca_lightning.errors import InputError
from aca_lightning.isolation import evaluating
from aca_lightning.models import Classifier, load_classifier
from aca_lightning.models.checkpoints import write_checkpoint
from aca_lightning.modules.preflight import shared_classes
from aca_lightning.modules.training import Training
from aca_lightning.names import by_label


class HGDTraining(Training):
    """Teaches a denoiser to give the guide the logits of the clean image, whether it was attacked or not.

    Args:
        model: The classifier that is attacked and that guides the loss. It is not changed.
        data: Labelled images of one size.
        out: A new folder for the denoiser, which the defence `hgd-local` reads.
        attacks: Used in turn, one for each batch.
        width: Of the first stage; the published denoisers have 64.
        batch_size: Clean images per step and process.
        learning_rate: Adam's peak.
        workers: Processes that read images.
        seed: For the order of the images.
    """

    def __init__(
        self,
        model: str | Classifier,
        data: Any,
        out: str | Path,
        *,
        attacks: list[AttackLike] | tuple[AttackLike, ...] = ("fgsm", "pgd(iterations=4)"),
        width: int = 64,
        batch_size: int = 32,
        learning_rate: float = 2e-3,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        built = [as_attack(attack) for attack in by_label("attack", attacks, create_attack).values()]
        guide = load_classifier(model) if isinstance(model, str) else model
        images = open_images(data, shared_classes({"the guide": guide}, sample_image(data, True)), training=True)
        if not images.labelled:
            raise InputError("Training needs labels: use class folders, a label file or a labelled data set.")
        denoiser = Denoiser(width)
        nn.init.zeros_(denoiser.final.weight)  # It starts as the identity.
        choices = {"model": guide, "attacks": built, "width": width, "learning_rate": learning_rate}
        super().__init__(denoiser, images, out, choices, batch_size=batch_size, workers=workers, seed=seed)
        self.guides = (guide,)  # In a tuple, so that Lightning neither trains nor saves it.
        self.attacks, self.width, self.learning_rate = built, width, learning_rate

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        images, labels = batch
        guide = self.guides[0].to(self.device)
        adversarial = self.attacks[batch_idx % len(self.attacks)](guide, images, labels, epoch=self.current_epoch)
        few = max(1, len(images) // 4)
        with evaluating(guide):
            with torch.no_grad():
                wanted = guide(images)
            found = guide(self.network(torch.cat([adversarial, images[:few]])))
        loss = F.l1_loss(found, torch.cat([wanted, wanted[:few]]))
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        loss.backward(inputs=list(self.network.parameters()))  # The guide gets no gradients.

    def make_optimizer(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.network.parameters(), self.learning_rate)

    def save(self) -> None:
        write_checkpoint(self.out, "hgd", self.network, width=self.width, size=list(self.images[0][0].shape[1:]))
