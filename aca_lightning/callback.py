"""An attack as a Lightning callback."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from inspect import signature
from typing import Any

import lightning as L
import torch
from lightning.pytorch.utilities import CombinedLoader
from torch import Tensor, nn
from torch.utils.data import DistributedSampler

from aca_lightning.attacks import ACA, AttackLike, as_attack
from aca_lightning.attacks.goal import Goal, class_tensor
from aca_lightning.attacks.surrogate import Models, Surrogate, members
from aca_lightning.batches import Key
from aca_lightning.errors import InputError, ZeroGradientError
from aca_lightning.interception import BatchInterceptor
from aca_lightning.isolation import evaluating, private_randomness
from aca_lightning.metrics.tally import Tally
from aca_lightning.models import load_classifier
from aca_lightning.models.classifier import Statistic
from aca_lightning.randomness import Draws
from aca_lightning.transform import ACATransform, Normalization, Targets

STAGES = ("train", "validate", "test", "predict")
_STEPS = {"train": "training", "validate": "validation", "test": "test", "predict": "predict"}
_LOADERS = {"validate": "val_dataloaders", "test": "test_dataloaders", "predict": "predict_dataloaders"}

LogitsFunction = Callable[[L.LightningModule, Tensor], Any]


class _Victim(nn.Module):
    """The user's module, called as its trainer would call it. Never the DDP wrapper, which could hang."""

    def __init__(self, module: L.LightningModule, logits: LogitsFunction | None) -> None:
        super().__init__()
        self.module, self.logits = module, logits
        self.class_names = getattr(module, "class_names", None)

    def forward(self, images: Tensor) -> Any:
        with self.module.trainer.precision_plugin.forward_context():
            return self.logits(self.module, images) if self.logits else self.module(images)


class ACACallback(L.Callback):
    """Hands the module adversarial batches in place of clean ones, and logs how it fares.

    Validation and test log `aca/clean_acc`, `aca/robust_acc`, `aca/asr`, `aca/psnr` and `aca/ssim`.

    Args:
        attack: An attack, its name, a function with an attack's call signature, or a list of those, of which
            each image gets one. None is `ACA()`.
        surrogate: Attack this model (or name, or list) instead of the module: a transfer attack. It reads
            images as the loader yields them, unless `load_classifier` made it.
        mean, std: The normalisation that the loader has applied.
        share: The part of each training batch to attack.
        warmup_steps: Optimiser steps over which that share rises from 0.
        objective: `objective(clean_logits, logits)`, the value per image that the attack raises in training.
        stages: Where to attack: "train", "validate", "test", "predict".
        targets: For a targeted attack: the batch's key or position for targets, or a function of the labels.
        image_key, label_key: Where the batch holds them, if not first and second, or under a usual name.
        logits: `logits(module, images)`, for a module whose `forward` is missing or does something else.
        prefix: Of the logged names.

    Attributes:
        clean_batch: The batch that the current step would have had without the attack.
        attacked: The rows of the current training batch that were attacked.
        results: The latest figures by logged name; after predict, where nothing can be logged, too.
    """

    def __init__(
        self,
        attack: AttackLike | None = None,
        *,
        surrogate: Models | str | None = None,
        mean: Statistic | None = None,
        std: Statistic | None = None,
        share: float = 1.0,
        warmup_steps: int = 0,
        objective: Callable[[Tensor, Tensor], Tensor] | None = None,
        stages: Collection[str] = STAGES,
        targets: Targets | None = None,
        image_key: Key | None = None,
        label_key: Key | None = None,
        logits: LogitsFunction | None = None,
        prefix: str = "aca",
    ) -> None:
        if not 0 <= share <= 1 or warmup_steps < 0:
            raise InputError(f"share must lie in [0, 1] and warmup_steps be >= 0, not {share} and {warmup_steps}.")
        self.stages = {stages} if isinstance(stages, str) else set(stages)
        if not self.stages <= set(STAGES):
            raise InputError(f"stages must be among {STAGES}, not {stages}.")
        Normalization(mean, std)
        self.attack = ACA() if attack is None else as_attack(attack)
        self.surrogate, self.share, self.logits, self.prefix = surrogate, share, logits, prefix
        self._options: dict[str, Any] = {"mean": mean, "std": std, "targets": targets}
        self._options |= {"image_key": image_key, "label_key": label_key}
        self.warmup_steps, self.objective = warmup_steps, objective
        self.clean_batch: Any = None
        self.attacked = torch.empty(0, dtype=torch.long)
        self.results: dict[str, float] = {}
        self._tallies: dict[int, Tally] = defaultdict(Tally)
        self._interceptor: BatchInterceptor | None = None

    def setup(self, trainer: L.Trainer, pl_module: L.LightningModule, stage: str) -> None:
        stages = self.stages & ({"train", "validate"} if stage == "fit" else {stage})
        if not stages:
            return
        self._refuse_unsupported(trainer, pl_module, stages)
        if isinstance(self.surrogate, str):
            self.surrogate = load_classifier(self.surrogate)
        self.attack.prepare()
        victim = _Victim(pl_module, self.logits)
        attacked = [victim] if self.surrogate is None else members(self.surrogate)
        for model in attacked:
            if model is not victim:
                model.to(trainer.strategy.root_device)
        transform = ACATransform(self.attack, attacked, **self._options)
        replace = partial(self._replace, trainer, transform, transform.normalization.on_pixels(victim))
        self._interceptor = BatchInterceptor(trainer.strategy, replace)

    def _refuse_unsupported(self, trainer: L.Trainer, module: L.LightningModule, stages: set[str]) -> None:
        others = [c for c in trainer.callbacks if isinstance(c, ACACallback) and c is not self]  # type: ignore[attr-defined]
        if any(stages & other.stages for other in others):
            raise InputError(
                "Two ACACallbacks would attack the same batch, one on top of the other. Give them different "
                "stages=, run them one after the other, or compare attacks with TransferEvaluation."
            )
        for stage in stages:
            if "dataloader_iter" in signature(getattr(module, f"{_STEPS[stage]}_step")).parameters:
                raise InputError(
                    f"{_STEPS[stage]}_step takes dataloader_iter, so a callback never sees its batches. Call "
                    "ACATransform on each batch inside the step."
                )
        if self.logits is None and type(module).forward is L.LightningModule.forward:
            raise InputError(
                f"{type(module).__name__} has no forward. Define one that maps images to logits, or pass "
                "logits=, a function of the module and the images."
            )
        if any(name in type(trainer.strategy).__name__ for name in ("FSDP", "DeepSpeed", "ModelParallel")):
            raise InputError("ACACallback cannot attack a sharded model. Use one device or strategy='ddp'.")

    def _replace(self, trainer: L.Trainer, transform: ACATransform, victim: nn.Module, batch: Any, loader: int) -> Any:
        self.clean_batch, stage = batch, _stage(trainer)
        if stage not in self.stages:
            return batch
        normalization = transform.normalization
        images, labels = transform.layout.read(batch)
        clean = normalization.undo(images.detach())
        labels = class_tensor(labels, "labels", clean)
        targets = transform.targets_of(batch, labels)
        if stage == "train":
            chosen, attacked = self._attack_share(trainer, transform, clean, labels, targets)
            self.attacked = chosen
            return transform.layout.replace(
                batch, images.index_copy(0, chosen, normalization.redo(attacked, images.dtype))
            )

        result = normalization.redo(transform.attack_pixels(clean, labels, targets, 0), images.dtype)
        delivered = normalization.undo(result)  # Measured after any cast to half precision.
        logits = _logits(victim, clean), _logits(victim, delivered)
        Goal(clean, labels, targets, None).check(logits[0])  # The attack may have seen only a surrogate.
        tally = self._tallies[loader]
        count = _real_count(_loaders(trainer, stage)[loader], tally.seen, len(clean))
        tally.add(clean, delivered, *logits, labels, targets, count)
        return transform.layout.replace(batch, result)

    def _attack_share(
        self, trainer: L.Trainer, transform: ACATransform, clean: Tensor, labels: Tensor, targets: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Some rows of a training batch, and their attacked pixels. A fraction of an image is rounded at random."""
        luck = Draws(clean, self.attack.seed, trainer.current_epoch, "share").uniform(2)
        count = self.share * min(1, (trainer.global_step + 1) / (self.warmup_steps + 1)) * len(clean)
        whole = round(count) if abs(count - round(count)) < 1e-6 else int(count + luck[0, 1].item())
        rows = luck[:, 0].argsort()[:whole]
        sources, aims, objective = clean[rows], None if targets is None else targets[rows], None
        if self.objective is not None and whole:
            objective = partial(self.objective, _logits(transform.models, sources))
        try:
            return rows, transform.attack_pixels(sources, labels[rows], aims, trainer.current_epoch, objective)
        except ZeroGradientError:
            if trainer.global_step:
                raise
            return rows[:0], sources[:0]  # A head that starts at zero has no gradient until its first update.

    def teardown(self, trainer: L.Trainer, pl_module: L.LightningModule, stage: str) -> None:
        if self._interceptor is not None:
            self._interceptor.remove()
        self._interceptor, self.clean_batch = None, None
        self._tallies.clear()

    def on_exception(self, trainer: L.Trainer, pl_module: L.LightningModule, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "")  # Lightning skips `teardown` after an exception.

    def _figures(self, trainer: L.Trainer, stage: str) -> dict[str, float]:
        """Sums the tallies of all processes. It is the only collective, and every process reaches it."""
        if self._interceptor is None or _stage(trainer) not in self.stages:
            return {}
        count, self.results = len(_loaders(trainer, stage)), {}
        for index in range(count):
            sums = self._tallies.pop(index, Tally()).sums
            if trainer.world_size > 1:  # Apple's GPUs, which work alone, have no float64.
                sums = trainer.strategy.reduce(sums.to(trainer.strategy.root_device), reduce_op="sum")
            suffix = f"/dataloader_idx_{index}" if count > 1 else ""
            figures = Tally(sums).figures()
            self.results |= {f"{self.prefix}/{name}{suffix}": value for name, value in figures.items()}
        return self.results

    def on_validation_epoch_end(self, trainer: L.Trainer, pl_module: L.LightningModule) -> None:
        self._log(pl_module, self._figures(trainer, "validate"))

    def on_test_epoch_end(self, trainer: L.Trainer, pl_module: L.LightningModule) -> None:
        self._log(pl_module, self._figures(trainer, "test"))

    def on_predict_epoch_end(self, trainer: L.Trainer, pl_module: L.LightningModule) -> None:
        self._figures(trainer, "predict")

    def _log(self, module: L.LightningModule, figures: dict[str, float]) -> None:
        # The figures are equal on all processes, so "max" changes nothing and spares Lightning's warning.
        module.log_dict(figures, add_dataloader_idx=False, sync_dist=True, reduce_fx="max")


@torch.no_grad()
def _logits(models: Models, images: Tensor) -> Tensor:
    judge = Surrogate(models, images.device)
    with evaluating(judge.members), private_randomness(images.device):
        return judge(images)


def _stage(trainer: L.Trainer) -> str:
    """One of `STAGES`, or "sanity_check"."""
    return trainer.state.stage.value if trainer.state.stage else ""


def _loaders(trainer: L.Trainer, stage: str) -> list[Any]:
    loaders = getattr(trainer, _LOADERS[stage])
    return (loaders if isinstance(loaders, CombinedLoader) else CombinedLoader(loaders)).flattened


def _real_count(loader: Any, seen: int, count: int) -> int:
    """How many of the next `count` images are not the repeats with which DDP evens out its processes."""
    for holder in (loader, getattr(loader, "batch_sampler", None)):
        if isinstance(sampler := getattr(holder, "sampler", None), DistributedSampler):
            own = len(range(sampler.rank, len(sampler.dataset), sampler.num_replicas))  # type: ignore[arg-type]
            return max(0, min(count, own - seen))
    return count
