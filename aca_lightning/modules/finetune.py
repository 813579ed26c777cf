"""Robust fine-tuning."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import lightning as L
import torch
from lightning.pytorch.utilities import rank_zero_info
from timm.utils import ModelEmaV3
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import DataLoader

from aca_lightning.attacks import Attack, as_attack, create_attack
from aca_lightning.callback import ACACallback
from aca_lightning.data import ImageSet
from aca_lightning.errors import InputError
from aca_lightning.models.loading import save_classifier
from aca_lightning.modules.objectives import interpolated, trades, trades_attack
from aca_lightning.modules.replay import Replay
from aca_lightning.modules.student import is_from_scratch, student
from aca_lightning.modules.training import Training, collate
from aca_lightning.names import by_label
from aca_lightning.randomness import Draws

TRAINING_ATTACK = "aca-fast(iterations=3, views=1)"
_OBJECTIVES = ("standard", "adversarial", "trades", "iat")


def shift_and_flip(images: Tensor, draws: Draws) -> Tensor:
    """Shift each image by up to an eighth of its size, and mirror half of them."""
    count, _, height, width = images.shape
    pad, device = min(height, width) // 8, images.device
    padded = F.pad(images, (pad,) * 4, mode="reflect").permute(0, 2, 3, 1)
    top, left = draws.integers(2, 1, high=2 * pad + 1).unbind(1)
    rows, columns = top + torch.arange(height, device=device), left + torch.arange(width, device=device)
    columns = torch.where(draws.uniform(1) < 0.5, columns.flip(1), columns)
    batch = torch.arange(count, device=device)
    return padded[batch[:, None, None], rows[:, :, None], columns[:, None, :]].permute(0, 3, 1, 2)


def _unchanged(model: Any, images: Tensor, labels: Tensor) -> Tensor:
    return images


def _one_attack(attacks: Any, seed: int) -> Attack:
    given = attacks if isinstance(attacks, list | tuple) else [attacks]
    return as_attack([next(iter(by_label("attack", item, create_attack, seed=seed).values())) for item in given])


def _split(images: ImageSet, held_out: int | None) -> tuple[ImageSet, ImageSet]:
    """The same images are held out whatever the seed, so that runs can be compared."""
    usual = min(len(images) // 20, 500) if len(images) >= 1000 else 0  # A choice made on fewer would be luck.
    count = usual if held_out is None else held_out
    if not 0 <= count < len(images):
        raise InputError(f"held_out must leave some of the {len(images)} images to train on, not be {count}.")
    held = set(torch.randperm(len(images), generator=torch.Generator().manual_seed(0))[:count].tolist())
    kept, rest = ([e for i, e in enumerate(images.entries) if (i in held) == side] for side in (False, True))
    return replace(images, entries=kept), replace(images, entries=rest)


class FineTuning(Training):
    """Trains a classifier against attacks, and saves a folder that `load_classifier` reads.

    Args:
        model: Any classifier that evaluation accepts. cifar/resnet, cifar/resnet18, cifar/vgg, cifar/densenet
            and cifar/googlenet start from scratch.
        data: Labelled images, in any form that evaluation accepts.
        out: A new folder for the checkpoint, or an unfinished one to resume.
        objective: "adversarial" training, "trades", "iat" (interpolated adversarial training) or "standard".
        attacks: One attack, or several, of which each image gets one. Default: a cheap `ACA.fast()`.
        share: The part of each batch to attack.
        warmup_steps: Optimiser steps over which the share rises from 0.
        trades_beta: The weight of TRADES's divergence.
        replay_size: Keep this many earlier adversarial examples in each process.
        replay_share: Add this share of a batch from those to each step.
        new_head: Replace the last layer by one for the data's classes. Default: if the model lacks them.
        held_out: Training images that only choose the checkpoint. Default: 5%, at most 500; none of under 1,000.
        validation_attack: Accuracy under it on those chooses the checkpoint. Default: the training attacks.
        average_decay: Validate and save a moving average of the weights with this decay, such as 0.995.
        augment: Shift and mirror the training images.
        batch_size: Images per step and process. Default: 128, or down to 16 so that an epoch has 16 steps.
        optimizer: "sgd" with Nesterov momentum, or "adamw".
        learning_rate: The peak. Default: 0.2 from scratch and otherwise 0.01; with AdamW, a hundredth of that.
        milestones: Epochs at which to divide the rate by 10. Default: one cycle that peaks after a quarter.
        weight_decay: On every parameter.
        label_smoothing: The share of each label that is spread over all classes.
        workers: Processes that read images.
        seed: For the order and augmentation of the images, and for attacks given by name.

    Attributes:
        history: The figures of each validation.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        out: str | Path,
        *,
        objective: Literal["standard", "adversarial", "trades", "iat"] = "adversarial",
        attacks: Any = None,
        share: float = 1.0,
        warmup_steps: int = 0,
        trades_beta: float = 6.0,
        replay_size: int = 0,
        replay_share: float = 0.5,
        new_head: bool | None = None,
        held_out: int | None = None,
        validation_attack: Any = None,
        average_decay: float | None = None,
        augment: bool = True,
        batch_size: int | None = None,
        optimizer: Literal["sgd", "adamw"] = "sgd",
        learning_rate: float | None = None,
        milestones: Sequence[int] | None = None,
        weight_decay: float = 5e-4,
        label_smoothing: float = 0.0,
        workers: int = 0,
        seed: int = 0,
    ) -> None:
        if objective not in _OBJECTIVES or optimizer not in ("sgd", "adamw"):
            raise InputError(f"objective must be one of {_OBJECTIVES}, and optimizer 'sgd' or 'adamw'.")
        if min(replay_size, replay_share, trades_beta, weight_decay, learning_rate or 0) < 0:
            raise InputError("replay_size, replay_share, trades_beta, weight_decay and learning_rate must be >= 0.")
        if not 0 <= (average_decay or 0) < 1 or not 0 <= label_smoothing < 1:
            raise InputError("average_decay and label_smoothing must be at least 0, and under 1.")
        if objective == "standard" and (attacks or replay_size):
            raise InputError("Standard training attacks nothing. Choose another objective, or leave attacks out.")
        attack = as_attack(_unchanged) if objective == "standard" else _one_attack(attacks or TRAINING_ATTACK, seed)
        judge = _one_attack(validation_attack, seed) if validation_attack else attack
        classifier, self.classes, images = student(model, data, new_head)
        images, self.held_out = _split(images, held_out)
        for each in (attack, judge):
            each.prepare(images)
        if batch_size is None:
            batch_size = min(128, max(16, len(images) // 16))
        if learning_rate is None:
            learning_rate = (0.2 if is_from_scratch(model) else 0.01) * (1 if optimizer == "sgd" else 0.01)
        settings = {
            "model": model if isinstance(model, str | Path) else repr(model),
            "classes": self.classes.count,
            "objective": objective,
            "attacks": attack,
            "share": [share, warmup_steps],
            "trades_beta": trades_beta,
            "replay": [replay_size, replay_share],
            "validation_attack": judge,
            "average_decay": average_decay,
            "augment": augment,
            "optimizer": [optimizer, learning_rate, milestones, weight_decay],
            "label_smoothing": label_smoothing,
        }
        super().__init__(classifier, images, out, settings, batch_size=batch_size, workers=workers, seed=seed)
        self.class_names = classifier.class_names
        self.objective, self.trades_beta, self.augment, self.milestones = objective, trades_beta, augment, milestones
        self.criterion = partial(F.cross_entropy, label_smoothing=label_smoothing)
        kind: Any = partial(torch.optim.SGD, momentum=0.9, nesterov=True) if optimizer == "sgd" else torch.optim.AdamW
        self._optimizer = partial(kind, lr=learning_rate, weight_decay=weight_decay)
        aim = trades_attack if objective == "trades" else None
        stages = () if objective == "standard" else "train"
        self.attacker = ACACallback(attack, share=share, warmup_steps=warmup_steps, objective=aim, stages=stages)
        self.judge = ACACallback(judge, stages="validate")
        self.replay, self.replayed = Replay(replay_size), round(replay_share * batch_size)
        self.average = None
        if average_decay is not None:
            self.average = ModelEmaV3(classifier, average_decay, use_warmup=True).requires_grad_(False).train()
        self.history: list[dict[str, float]] = []
        self._best: dict[str, Tensor] = {}

    def configure_callbacks(self) -> list[L.Callback]:
        return [self.attacker, self.judge, *super().configure_callbacks()]

    @property
    def _delivered(self) -> torch.nn.Module:
        return self.network if self.average is None else self.average.module

    def forward(self, images: Tensor) -> Tensor:
        training = self._trainer is not None and self.trainer.training
        return self.network(images) if training else self._delivered(images)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        images, labels = batch
        if self.augment and self.trainer.training:
            images = shift_and_flip(images, Draws(images, self.seed, self.current_epoch, "augment"))
        return images, labels

    def training_step(self, batch: Any) -> Tensor:
        attacked, labels = batch
        clean = attacked if self.objective == "standard" else self.attacker.clean_batch[0]
        if self.replay.capacity:
            fresh = [part[self.attacker.attacked] for part in (clean, attacked, labels)]
            clean, attacked, labels = self.replay.extend((clean, attacked, labels), self.replayed, self.global_step)
            self.replay.add(*fresh)
        if self.objective == "trades":
            loss = trades(self, self.criterion, clean, attacked, labels, self.trades_beta)
        elif self.objective == "iat":
            draws = Draws(clean, self.seed, self.current_epoch, "mixup")
            loss = interpolated(self, self.criterion, clean, attacked, labels, draws)
        else:
            loss = self.criterion(self(attacked), labels)
        self.log("train/loss", loss, prog_bar=True)
        return loss

    def make_optimizer(self) -> torch.optim.Optimizer:
        return self._optimizer(self.network.parameters())

    def rate(self, step: int, steps: int) -> float:
        if self.milestones is None:
            return super().rate(step, steps)
        per_epoch = -(-self.trainer.num_training_batches // self.trainer.accumulate_grad_batches)
        return 0.1 ** sum(step >= epoch * per_epoch for epoch in self.milestones)

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        super().optimizer_step(*args, **kwargs)
        if self.average is not None:
            self.average.update(self.network, step=self.global_step)

    def val_dataloader(self) -> Any:
        if not len(self.held_out):
            return []
        return DataLoader(self.held_out, self.batch_size, num_workers=self.workers, collate_fn=collate)

    def validation_step(self, batch: Any) -> None:
        """The callback scores the batch."""

    def on_train_batch_end(self, outputs: Any, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_end(outputs, batch, batch_idx)
        if self.global_step == self.trainer.max_steps:
            self.trainer.should_stop = True  # Otherwise Lightning would not validate the final weights.

    def on_validation_end(self) -> None:
        if self.trainer.sanity_checking or self.trainer.state.fn != "fit":
            return
        figures = {name: self.judge.results[f"aca/{name}"] for name in ("robust_acc", "clean_acc")}
        self.history.append({"step": self.global_step, **figures})
        rank_zero_info(
            f"Step {self.global_step}: {figures['clean_acc']:.1%} clean and {figures['robust_acc']:.1%} robust on "
            f"{len(self.held_out)} held-out images."
        )
        if self._chosen() is self.history[-1]:
            self._best = {name: value.to("cpu", copy=True) for name, value in self._delivered.state_dict().items()}

    def _chosen(self) -> dict[str, float] | None:
        return max(self.history, key=lambda row: (row["robust_acc"], row["clean_acc"], row["step"]), default=None)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["fine-tuning"] = {"history": self.history, "best": self._best, "replay": self.replay.rows}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.history, self._best, self.replay.rows = (
            checkpoint["fine-tuning"][k] for k in ("history", "best", "replay")
        )

    def save(self) -> None:
        if self._best:
            self._delivered.load_state_dict(self._best)
        training = {"steps": self.global_step, "chosen": self._chosen(), "validations": self.history}
        save_classifier(self.out, self._delivered, self.classes.count, training=training)
