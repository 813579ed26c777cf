"""Turning one group of images into records: each trial once, scored on every victim and defence."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from aca_lightning.attacks import ACA, Attack
from aca_lightning.attacks.controls import controls
from aca_lightning.data import NO_LABEL, Entry
from aca_lightning.defenses import Defense
from aca_lightning.defenses.base import read
from aca_lightning.metrics.fidelity import Floor, psnr, ssim
from aca_lightning.metrics.outcomes import predict
from aca_lightning.metrics.scores import Score
from aca_lightning.modules.trials import NO_DEFENSE, Judge, Trial
from aca_lightning.pixels import quantize, resize
from aca_lightning.randomness import Draws


@dataclass(frozen=True)
class Outcome:
    """What one trial made of a group: its images, a list of records for each, and the attack's cost."""

    images: Tensor
    records: list[list[dict[str, Any]]]
    timing: dict[str, Any] | None


@dataclass(frozen=True)
class Scorer:
    """
    Args:
        digests: Of each victim, to tell whether an attacker knew it.
        stand_in: Supplies the labels of unlabelled images.
        classes: How many there are, for drawing targets.
    """

    trials: Sequence[Trial]
    victims: Mapping[str, nn.Module]
    digests: Mapping[str, str]
    defenses: Mapping[str, Defense]
    scores: Mapping[str, Score]
    stand_in: nn.Module
    classes: int
    targeted: bool
    seed: int

    @torch.no_grad()
    def outcomes(self, entries: Sequence[Entry], images: Tensor, saved: Mapping[int, Tensor]) -> Iterator[Outcome]:
        labels, targets = self._goals(entries, images)
        aims = [NO_LABEL] * len(labels) if targets is None else targets.tolist()
        goals = list(zip(entries, labels.tolist(), aims, strict=True))
        references: dict[torch.Size, _Reference] = {}
        examined = images
        for number, trial in enumerate(self.trials):
            if (attack := trial.method) is None:
                result, timing = quantize(saved[number].to(images)), None
            else:
                if trial.control and isinstance(attack, ACA):
                    attack = controls(attack, examined)[trial.control]
                start = time.perf_counter()
                result = attack(trial.models, images, labels, targets=targets)  # It ends by waiting for the device.
                timing = _timing(trial, attack, images, time.perf_counter() - start)
                examined = examined if trial.control else result
            if result.shape not in references:  # Another tool may have saved its images at another size.
                references[result.shape] = _Reference(self, quantize(resize(images, result.shape)))
            yield Outcome(result, self._records(trial, goals, references[result.shape], result), timing)

    def _records(
        self, trial: Trial, goals: Sequence[tuple[Entry, int, int]], reference: "_Reference", images: Tensor
    ) -> list[list[dict[str, Any]]]:
        fidelity, verdicts = reference.compare(images), self.verdicts(images, trial.judge)
        return [
            [
                {
                    "id": entry.id,
                    "attack": trial.attack,
                    "surrogate": trial.surrogate,
                    "victim": victim,
                    "defense": defense,
                    "label": label,
                    "target": target,
                    "clean_prediction": reference.verdicts[victim, defense][i],
                    "prediction": predictions[i],
                    **{name: values[i] for name, values in fidelity.items()},
                    "white_box": self.digests[victim] in trial.known,
                    "control": trial.control is not None,
                    "substitute": defense != NO_DEFENSE and self.defenses[defense].substitute is not None,
                }
                for (victim, defense), predictions in verdicts.items()
            ]
            for i, (entry, label, target) in enumerate(goals)
        ]

    def _goals(self, entries: Sequence[Entry], images: Tensor) -> tuple[Tensor, Tensor | None]:
        labels, given = torch.tensor([(e.label, e.target) for e in entries], device=images.device).unbind(1)
        if entries[0].label == NO_LABEL:
            labels = predict(read(self.stand_in, images))
        if not self.targeted:
            return labels, None
        drawn = (labels + Draws(images, self.seed, "target").integers(low=1, high=self.classes)) % self.classes
        return labels, given.where(given != NO_LABEL, drawn)

    def verdicts(self, images: Tensor, only: Judge | None = None) -> dict[Judge, list[int]]:
        """Every victim's predictions behind every defence. A defence cleans the images once for all victims."""
        names = [only[0]] if only else list(self.victims)
        models = [self.victims[name] for name in names]
        found: dict[Judge, list[int]] = {}
        for defense in [only[1]] if only else [NO_DEFENSE, *self.defenses]:
            if defense == NO_DEFENSE:
                logits = [read(model, images) for model in models]
            else:
                logits = self.defenses[defense].judge(models, images)
            found |= {(name, defense): predict(z).tolist() for name, z in zip(names, logits, strict=True)}
        return found


class _Reference:
    """What is known about the clean images, worked out once for all trials."""

    def __init__(self, scorer: Scorer, sources: Tensor) -> None:
        self.sources, self.scores = sources, scorer.scores
        self.verdicts = scorer.verdicts(sources)
        self.prepared = {name: score.prepare(sources) for name, score in self.scores.items()}
        with torch.autocast(sources.device.type, enabled=False):
            self.limits = Floor().of(sources)

    def compare(self, images: Tensor) -> dict[str, list[Any]]:
        with torch.autocast(images.device.type, enabled=False):
            values = {"psnr": psnr(images, self.sources), "ssim": ssim(images, self.sources)}
            inside = self.limits.admit(values["psnr"], values["ssim"])
        for name, score in self.scores.items():
            values[name] = score(images, self.prepared[name])
            if score.no_reference:
                values[f"clean {name}"] = self.prepared[name]
        rounded = {name: [round(v, 5) for v in column.tolist()] for name, column in values.items()}
        return {**rounded, "within_floor": inside.tolist()}


def _timing(trial: Trial, attack: Attack, images: Tensor, seconds: float) -> dict[str, Any]:
    device = images.device
    return {
        "attack": trial.attack,
        "surrogate": trial.surrogate,
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": str(attack.arithmetic(device, images.dtype)).removeprefix("torch."),
        "images": len(images),
        "seconds": seconds,
    }
