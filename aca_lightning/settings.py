"""What attacks and defences share as dataclasses of settings: checking them, and writing them down."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from torch import Tensor, nn

from aca_lightning.errors import InputError
from aca_lightning.isolation import captured
from aca_lightning.models.classifier import weights_digest
from aca_lightning.pixels import pixel_digest


@dataclass(kw_only=True, eq=False)
class Settings:
    def __post_init__(self) -> None:
        for setting in fields(self):
            if get_origin(setting.type) is Literal:
                choices = get_args(setting.type)
                self._require(getattr(self, setting.name) in choices, f"{setting.name} must be one of {choices}")

    def _require(self, condition: bool, rule: str) -> None:
        if not condition:
            raise InputError(f"{type(self).__name__}: {rule}.")

    def describe(self) -> dict[str, Any]:
        """Everything that decides the results, as plain data. Two runs may be one only if this agrees."""
        return _described_fields(self)


def _described_fields(value: Any) -> dict[str, Any]:
    described = {f.name: describe(getattr(value, f.name)) for f in fields(value) if f.compare}
    return {"type": type(value).__name__, **described}


def describe(value: Any) -> Any:
    """`value` as plain data. A model becomes a digest; a function its name and the constants that it holds."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Settings):
        return value.describe()
    if isinstance(value, nn.Module):
        known = ("input_size", "input_mean", "input_std", "interpolation", "function", "defense")
        extras = {name: describe(getattr(value, name, None)) for name in known}
        return weights_digest(value, json.dumps(extras) + re.sub(r"0x[0-9a-f]+", "", repr(value)))
    if is_dataclass(value) and not isinstance(value, type):
        return _described_fields(value)
    if isinstance(value, Mapping):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, Tensor):
        return pixel_digest(value)
    if isinstance(value, Path):
        return str(value)
    kinds = bool | int | float | str | tuple | nn.Module | Settings  # Anything else may change as it runs.
    held = {name: describe(item) for name, item in captured(value).items() if isinstance(item, kinds)}
    named = value.func if isinstance(value, partial) else value
    return {"name": getattr(named, "__qualname__", type(named).__qualname__), **held}


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Where two descriptions disagree, in words."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        if list(old) != list(new):
            yield f"the order of {path}"
        for key in old:
            yield from differences(old[key], new[key], f"{path} > {key}" if path else key)
    elif old != new:
        old, new = (list(value) if isinstance(value, dict) else value for value in (old, new))
        yield f"{path} (there {old!s:.60}, here {new!s:.60})"
