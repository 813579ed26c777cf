"""Building things from the names that users type."""

import ast
import os
import re
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from inspect import Parameter, signature
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from aca_lightning.errors import InputError, unknown_name


def is_import_path(name: str) -> bool:
    """`package.module:name` or `folder/file.py:name`."""
    return re.fullmatch(r"([\w.]+|.+\.py):[A-Za-z_][\w.]*", name) is not None


def import_object(path: str) -> Any:
    """Runs the module that `path` names, like any import."""
    where, _, name = path.rpartition(":")
    try:
        if not where.endswith(".py"):
            return attrgetter(name)(import_module(where))
        key = "_aca_user_" + re.sub(r"\W", "_", str(Path(where).resolve()))
        if key not in sys.modules:
            spec = spec_from_file_location(key, Path(where).resolve(strict=True))
            assert spec and spec.loader
            sys.modules[key] = module = module_from_spec(spec)
            try:
                spec.loader.exec_module(module)
            except BaseException:
                del sys.modules[key]
                raise
        return attrgetter(name)(sys.modules[key])
    except (ImportError, AttributeError, FileNotFoundError) as error:
        raise InputError(
            f"Cannot import {path!r}: {error}. Write package.module:name for installed code, or file.py:name."
        ) from error


def create(kind: str, known: Mapping[str, Callable[..., Any]], name: str, settings: Mapping[str, Any]) -> Any:
    """Call the factory that `name` stands for, in `known` or as an import path, with `settings`."""
    if name not in known and not is_import_path(name):
        raise unknown_name(kind, name, known)
    factory = known[name] if name in known else import_object(name)
    parameters = signature(getattr(factory, "__self__", factory)).parameters  # A preset takes its class's.
    if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()):
        for setting in sorted(settings.keys() - parameters.keys()):
            raise unknown_name(f"setting of {name}", setting, parameters)
    try:
        return factory(**settings)
    except TypeError as error:
        raise InputError(f"Cannot build the {kind} {name!r} from {dict(settings)}: {error}.") from error


class Spec(NamedTuple):
    """`[label=]name[(setting=value, ...)]`. Without a label, the text as given is the label."""

    label: str
    name: str
    settings: dict[str, Any]


def _literal(node: ast.expr) -> Any:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):  # 8/255
        return _literal(node.left) / _literal(node.right)
    return ast.literal_eval(node)


def _split_label(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"([^=(/\\@]+)=(.+)", text, re.DOTALL)
    return (match[1].strip(), match[2].strip()) if match and not os.path.exists(text) else (text, text)  # noqa: PTH110


def parse_spec(text: str) -> Spec:
    """Settings are Python literals or fractions. Nothing in them is executed."""
    label, rest = _split_label(text)
    match = re.fullmatch(r"(.+?)\((\s*(?:\w+\s*=.*)?)\)", rest.strip(), re.DOTALL)
    if match is None:
        return Spec(label, rest, {})
    name, arguments = match.groups()
    try:
        call: Any = ast.parse(f"f({arguments or ''})", mode="eval").body
        settings = {keyword.arg: _literal(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError, TypeError, ZeroDivisionError, AttributeError) as error:
        raise InputError(
            f"Cannot read the settings in {text!r}. Write them as in Python, with text in quotes: "
            "pgd(radius=4/255, norm='linf')."
        ) from error
    return Spec(label, name.strip(), settings)


def labelled(kind: str, items: Any) -> dict[str, Any]:
    """Label -> item, from a mapping, a list or a single item. Text loses its `label=`, and is not parsed further."""
    if isinstance(items, Mapping):
        return {str(label): item for label, item in items.items()}
    found = {}
    for item in items if isinstance(items, list | tuple) else [items]:
        if isinstance(item, str | Path):
            label, item = _split_label(str(item))
        else:
            label = getattr(item, "__name__", type(item).__name__.lower())
        if label in found:
            raise InputError(f"Two {kind}s are named {label!r}. Name them apart: label=name, or a mapping.")
        found[label] = item
    return found


def by_label(kind: str, items: Any, build: Callable[..., Any], seed: int | None = None) -> dict[str, Any]:
    """`labelled`, with `build(name, **settings)` in place of each spec. A spec without a seed gets `seed`."""
    found = labelled(kind, items)
    for label, item in found.items():
        if isinstance(item, str | Path):
            spec = parse_spec(str(item))
            found[label] = build(spec.name, **spec.settings)
            if seed is not None and "seed" not in spec.settings:
                found[label].seed = seed
    return found


def as_given(items: Any) -> list[str]:
    """Specs that would make `items` again. An object is only its label."""
    pairs = labelled("item", items or []).items()
    return [
        f"{label}={item}" if isinstance(item, str | Path) and str(item) != label else label for label, item in pairs
    ]
