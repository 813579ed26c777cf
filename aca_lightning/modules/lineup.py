"""The models of an evaluation, loaded once each however often they are named."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from torch import nn

from aca_lightning.attacks.surrogate import members
from aca_lightning.errors import InputError
from aca_lightning.models import load_classifier
from aca_lightning.models.classifier import weights_digest
from aca_lightning.names import by_label, create, labelled, parse_spec
from aca_lightning.settings import describe

DEFAULT_SURROGATE = "timm/resnet18.a1_in1k"
DEFAULT_VICTIMS = ("timm/resnet50.a1_in1k", "timm/mobilenetv2_100.ra_in1k", "google/vit-base-patch16-224")


class Lineup:
    """Surrogates (each an ensemble of one or more) and victims, by label.

    Without victims the surrogates' own members are scored, and without either the default models.
    """

    def __init__(self, surrogates: Any, victims: Any, attacking: bool) -> None:
        self._loaded: dict[str, nn.Module] = {}
        self.everyone: dict[str, nn.Module] = {}
        if not surrogates and not victims:
            victims = [DEFAULT_SURROGATE, *DEFAULT_VICTIMS]
        if not surrogates and attacking:
            surrogates = DEFAULT_SURROGATE
        self.surrogates = {
            label: self._ensemble(label, item) for label, item in labelled("surrogate", surrogates or []).items()
        }
        self.victims = dict(self.everyone)
        if victims:
            self.victims = {label: self._one(m) for label, m in by_label("victim", victims, self._load).items()}
        for label, model in self.victims.items():
            if self.everyone.setdefault(label, model) is not model:
                self.everyone[f"{label} (victim)"] = model
        self._digests: dict[nn.Module, str] = {}
        self.digests = {label: self.digest(model) for label, model in self.victims.items()}
        self.known = {label: [*map(self.digest, models)] for label, models in self.surrogates.items()}

    def digest(self, model: nn.Module) -> str:
        """What an attacker who has `model` knows: its weights, whatever its name or preprocessing."""
        if model not in self._digests:
            self._digests[model] = weights_digest(model) if model.state_dict() else describe(model)
        return self._digests[model]

    def _load(self, name: str, **settings: Any) -> nn.Module:
        key = repr((name, settings))
        if key not in self._loaded:
            self._loaded[key] = create("model", {name: partial(load_classifier, name)}, name, settings)
        return self._loaded[key]

    def _one(self, model: Any) -> nn.Module:
        found = members(model)
        if len(found) != 1:
            raise InputError("A victim must be one model. Wrap an ensemble in a module of its own.")
        return found[0]

    def _ensemble(self, label: str, item: Any) -> list[nn.Module]:
        if isinstance(item, str):  # "a+b", where the plus is not inside a model's settings
            item = [item] if Path(item).exists() else re.split(r"\+(?![^(]*\))", item)
        parts = list(item) if isinstance(item, list | tuple) else [item]
        models = []
        for number, part in enumerate(parts, 1):
            spec = parse_spec(str(part)) if isinstance(part, str | Path) else None
            models.append(self._load(spec.name, **spec.settings) if spec else self._one(part))
            self.everyone[label if len(parts) == 1 else spec.label if spec else f"{label} {number}"] = models[-1]
        return models
