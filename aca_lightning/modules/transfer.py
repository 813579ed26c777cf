"""Transfer evaluation: attacks x surrogates x victims."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import lightning as L
import torch
from lightning.pytorch.utilities import rank_zero_info
from torch import nn

from aca_lightning.attacks import as_attack, create_attack
from aca_lightning.data import DataSource, Entry, ImageSet, open_images, sample_image
from aca_lightning.data.images import read_image, write_png
from aca_lightning.defenses import Defense
from aca_lightning.errors import InputError
from aca_lightning.metrics.scores import create_score
from aca_lightning.modules.lineup import Lineup
from aca_lightning.modules.logging import log_run
from aca_lightning.modules.preflight import check_accuracy, check_labels, shared_classes
from aca_lightning.modules.processes import Processes, Unlock
from aca_lightning.modules.saved import SavedImages
from aca_lightning.modules.scoring import Scorer
from aca_lightning.modules.trials import Trial, attack_trials
from aca_lightning.modules.work import Batch, Work, share_out
from aca_lightning.names import as_given, by_label
from aca_lightning.pixels import quantize
from aca_lightning.report import write_reports
from aca_lightning.runs.folder import RunFolder
from aca_lightning.runs.records import COLUMNS
from aca_lightning.settings import describe

_LIBRARIES = ("aca-lightning", "torch", "lightning", "diffusers", "transformers", "timm")


class TransferEvaluation(L.LightningModule):
    """Attacks each batch once per attack and surrogate, and scores it on every victim.

    Run it with `trainer.test(module)` or `trainer.validate(module)`. It writes a run folder, and resumes one
    that it finds unfinished. Attacks and models are names, objects, lists of those, or mappings from a label.

    Args:
        data: A `DataSource`, a folder or Hub id, or a data set of (image, label). Default: bundled photographs.
        attacks: Default: ACA, unless saved images are given.
        surrogates: The models to attack. "a+b", or a list within a mapping, is an ensemble.
        victims: The models to score. Default: the surrogates.
        out: The run folder. Default: one under `runs/` that is named after the configuration.
        saved: Folders of adversarial images to score without attacking: our runs, or another tool's files.
        controls: Add reconstruction, random-direction and no-denoiser controls for each ACA.
        targeted: Aim at the label file's targets, or else at a random other class.
        metrics: Perceptual scores beside PSNR and SSIM.
        batch_size: Images per step and process, and so the most that a kill can lose.
        workers: Processes that read images.
        seed: For targets, and for attacks and defences that are given by name without one.
        allow_chance: Go on although a model is near chance on the clean images.

    Attributes:
        results: The content of `results.json`, once the run is finished.
        choices: The options, beyond the data, models, attacks and defences, that decide the results.
        config: What `config.yaml` will hold.
    """

    def __init__(
        self,
        data: Any = None,
        *,
        attacks: Any = None,
        surrogates: Any = None,
        victims: Any = None,
        out: str | Path | None = None,
        saved: Any = (),
        controls: bool = False,
        targeted: bool = False,
        metrics: Sequence[str] = ("dinov2",),
        batch_size: int = 8,
        workers: int = 0,
        seed: int = 0,
        allow_chance: bool = False,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        self.out, self.seed, self.allow_chance = out, seed, allow_chance
        self.batch_size, self.workers = batch_size, workers
        self.results: dict[str, Any] | None = None
        self.defenses: dict[str, Defense] = {}

        # What needs no download is checked first.
        self.run = RunFolder(out or "runs")
        if out is not None:
            self.run.require_usable()
        folders = SavedImages(saved)
        data = folders.sources(data)
        attacks = attacks if attacks is not None else [] if saved else "aca"
        self.attacks = {k: as_attack(a) for k, a in by_label("attack", attacks, create_attack, seed=seed).items()}
        if not self.attacks and not saved:
            raise InputError("There is nothing to evaluate. Name an attack, or a folder of saved images.")
        if not self.attacks and not victims:
            raise InputError("Name the models that should score the saved images with --victims.")
        sample = sample_image(data)
        self.scores = by_label("metric", metrics, create_score)
        if clash := self.scores.keys() & COLUMNS.keys():
            raise InputError(f"A metric cannot be labelled {clash.pop()!r}, which names a column already.")

        self.lineup = Lineup(surrogates, victims, attacking=bool(self.attacks))
        self.classes = shared_classes(self.lineup.everyone, sample)
        images = open_images(data, self.classes)
        self.stand_in = None if images.labelled else next(iter(self.lineup.everyone))
        self.images, self.targeted = folders.with_goals(images), targeted or folders.targeted
        if self.stand_in and self.images.labelled:
            self.stand_in = "the saved run's surrogate"
        check_labels(self.images, self.classes, self.targeted)
        self.trials = [
            *attack_trials(self.attacks, self.lineup, controls),
            *folders.trials(self.images, self.lineup.known if surrogates else {}),
        ]
        if len({(trial.attack, trial.surrogate) for trial in self.trials}) < len(self.trials):
            raise InputError("Saved images and another attack share a name. Name them apart: --saved LABEL=DIR.")
        pool = None
        if any(attack.needs_pool for attack in self.attacks.values()):  # An image's result must not hang on --limit.
            pool = (
                open_images(replace(data, offset=0, limit=None), self.classes)
                if isinstance(data, DataSource)
                else images
            )
        for attack in self.attacks.values():
            attack.prepare(pool)
        self.networks = nn.ModuleList([*self.lineup.everyone.values(), *self.scores.values()])
        self.source = asdict(data.absolute()) if isinstance(data, DataSource) else None
        self.choices: dict[str, Any] = {"metrics": as_given(metrics), "targeted": self.targeted, "seed": seed}
        named = {"surrogate": surrogates, "victims": victims, "attacks": attacks, "saved": saved}
        self.config: dict[str, Any] = {
            **(self.source or {}),
            **{option: as_given(items) for option, items in named.items()},
            **self.choices,
            "controls": controls,
            "batch_size": batch_size,
            "allow_chance": allow_chance,
        }

    def configure_callbacks(self) -> L.Callback:
        return Unlock(self.run.lock)

    def setup(self, stage: str) -> None:
        if stage not in ("validate", "test"):
            raise InputError(f"Run {type(self).__name__} with trainer.test or trainer.validate, not {stage}.")
        self.to(self.trainer.strategy.root_device)
        self._processes = Processes(self.trainer)
        self.run.path, self._done = self._processes.once(self._open_run)
        self._scorer = Scorer(
            self.trials,
            self.lineup.victims,
            self.lineup.digests,
            self.defenses,
            self.scores,
            stand_in=next(iter(self.lineup.everyone.values())),
            classes=self.classes.count,
            targeted=self.targeted,
            seed=self.seed,
        )

    def _open_run(self) -> tuple[Path, set[int]]:
        if not self.stand_in and not self.allow_chance:
            for label, model in self.lineup.everyone.items():
                check_accuracy(label, model, self.images, self.classes)
        files = [
            ImageSet([Entry(*item) for item in trial.files.items()], read_image).fingerprint()
            for trial in self.trials
            if trial.files
        ]
        identity = {
            "kind": type(self).__name__,
            "images": len(self.images),
            "pixels and labels": self.images.fingerprint(),
            "attacks": describe(self.attacks),
            "models": describe(self.lineup.everyone),
            "victims": list(self.lineup.victims),
            "defenses": describe(self.defenses),
            "trials": [[trial.attack, trial.surrogate, trial.known, trial.judge] for trial in self.trials],
            "saved images": files,
            **self.choices,
            "trainer precision": self.trainer.precision,
        }
        if self.out is None:
            self.run.path = Path("runs", sha256(json.dumps(identity).encode()).hexdigest()[:10])
        about = {
            "n": len(self.images),
            "data": self.source,
            "classes": self.classes.count,
            "class_names": self.classes.names,
            "notes": self.notes(),
            "versions": {name: version(name) for name in _LIBRARIES},
        }
        self.run.claim(identity, about, self.config)
        done = self.run.done()
        if done:
            rank_zero_info(f"{self.run.path}: {len(done)} of {len(self.images)} images are done already.")
        return self.run.path, done

    def notes(self) -> list[str]:
        """What a reader of the results must know."""
        methods: list[tuple[str, Any]] = [*self.attacks.items(), *self.defenses.items()]
        notes = [f"{label} is a substitute: {method.substitute}." for label, method in methods if method.substitute]
        if self.stand_in:
            notes.append(f"The images have no labels, so the predictions of {self.stand_in} stand in for them.")
        if self.allow_chance:
            notes.append("The check for near-chance clean accuracy was switched off.")
        return notes

    def test_dataloader(self) -> Work:
        trainer = self.trainer
        batches = share_out(len(self.images), self._done, self.batch_size, trainer.global_rank, trainer.world_size)
        files = {number: trial.files for number, trial in enumerate(self.trials) if trial.files}
        return Work(self.images, files, batches, self.workers)

    def image_name(self, number: int, trial: Trial, entry: Entry) -> str:
        return f"images/{trial.folder(number + 1)}/{entry.id}.png"

    def test_step(self, batch: Batch) -> None:
        if not isinstance(batch, Batch):
            raise InputError(f"{type(self).__name__} reads its own data. Pass data= to it, and no loader.")
        records: dict[int, list[dict[str, Any]]] = {}
        timings = []
        for group in batch.groups:
            entries = [self.images.entries[index] for index in group.indices]
            images = quantize(group.images.to(self.device, torch.promote_types(self.dtype, torch.float32)))  # type: ignore[arg-type]
            for number, outcome in enumerate(self._scorer.outcomes(entries, images, group.saved)):
                timings += [outcome.timing] if outcome.timing else []
                results = zip(group.indices, entries, outcome.images.cpu(), outcome.records, strict=True)
                for index, entry, image, rows in results:
                    name = self.image_name(number, self.trials[number], entry)
                    write_png(self.run.file(name), image)
                    records.setdefault(index, []).extend({**row, "image": name} for row in rows)
            for index, entry, image in zip(group.indices, entries, group.images, strict=True):
                if index < self.run.gallery_size:
                    write_png(self.run.file(f"sources/{entry.id}.png"), image)
        if records:
            self.run.add(records, timings)

    def on_test_epoch_end(self) -> None:
        self.results = self._processes.once(self._finish)
        if self.results is not None:
            log_run(self, self.run, self.results)

    def _finish(self) -> dict[str, Any] | None:
        if missing := len(self.images) - len(self.run.done()):
            rank_zero_info(
                f"{missing} images are not done, so there are no results yet. Run again without a limit on "
                f"batches to go on. On several nodes, all must see {self.run.path}."
            )
            return None
        self.run.finish()
        return write_reports(self.run)

    def val_dataloader(self) -> Work:
        return self.test_dataloader()

    def validation_step(self, batch: Batch) -> None:
        self.test_step(batch)

    def on_validation_epoch_end(self) -> None:
        self.on_test_epoch_end()
