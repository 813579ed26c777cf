"""Classifiers by name."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from aca_lightning.errors import InputError, loading, unknown_name
from aca_lightning.isolation import private_randomness
from aca_lightning.models.architectures import build, replace_head
from aca_lightning.models.checkpoints import is_checkpoint, read_checkpoint, write_checkpoint
from aca_lightning.models.classifier import Classifier, Statistic, channel_statistic
from aca_lightning.models.libraries import from_repository, from_timm, from_torchvision
from aca_lightning.models.weights import load_state, read_state
from aca_lightning.models.zoo import CONVERTED, PINNED
from aca_lightning.names import import_object, is_import_path
from aca_lightning.pixels import as_size


def save_classifier(folder: Path, classifier: Any, classes: int, **about: Any) -> None:
    """Write a `Classifier` as a checkpoint folder."""
    preprocessing = {
        "size": classifier.input_size,
        "mean": classifier.input_mean.flatten().tolist(),
        "std": classifier.input_std.flatten().tolist(),
        "class_names": classifier.class_names,
        "interpolation": classifier.interpolation,
    }
    config = {"architecture": classifier.architecture, "classes": classes, "preprocessing": preprocessing}
    write_checkpoint(folder, "classifier", classifier.network, **config, **about)


def _from_checkpoint(folder: Path, named: str | None = None) -> Classifier:
    """A checkpoint never names code to run, so for a user's own architecture the caller has `named` it."""
    config, state = read_checkpoint(folder, "classifier")
    if config["architecture"] is not None:
        network = build(config["architecture"], config["classes"])
    elif named is None:
        raise InputError(f"{folder} holds weights for your own architecture. Name both, as model.py:Net@{folder}.")
    else:
        network = _load(named, None).network
        outputs = [len(layer.weight) for layer in network.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
        if any(value.shape != state.get(key, value).shape for key, value in network.state_dict().items()):
            replace_head(network, outputs[-1], config["classes"])
    load_state(network, state).to(memory_format=torch.channels_last)
    return Classifier(network, **config["preprocessing"], architecture=config["architecture"])


def _from_code(path: str, file: str | None) -> Classifier:
    found = import_object(path)
    if file and file.endswith(".ckpt") and isinstance(found, type) and hasattr(found, "load_from_checkpoint"):
        read_state(file)  # Refuses, with our message, a file that is missing or unsafe.
        network = found.load_from_checkpoint(file, map_location="cpu", weights_only=True)
    else:
        network = found if isinstance(found, nn.Module) else found()
        if not isinstance(network, nn.Module):
            raise InputError(f"{path} must be a torch module, or a class or function that makes one.")
        if file:
            load_state(network, read_state(file))
    if isinstance(network, Classifier):
        return network
    return Classifier(network, class_names=getattr(network, "class_names", None))


def _load(name: str, file: str | None) -> Classifier:
    if file and is_checkpoint(Path(file), "classifier"):
        return _from_checkpoint(Path(file), name)
    if name.lower() in CONVERTED:
        return CONVERTED[name.lower()](file)
    if name.lower() in PINNED:
        source, size = PINNED[name.lower()]
        classifier = _load(source, file)
        classifier.input_size, classifier.interpolation = as_size(size), "bilinear"
        return classifier
    if is_import_path(name):
        return _from_code(name, file)
    path = Path(name).expanduser()
    if path.is_file():
        raise InputError(
            f"{name} holds weights but no architecture. Name both: timm/resnet18@{name}, "
            f"torchvision/resnet18@{name}, or your own class as model.py:Net@{name}."
        )
    if is_checkpoint(path, "classifier") and not file:
        return _from_checkpoint(path)
    state = read_state(file) if file else None
    library, _, model = name.partition("/")
    if path.is_dir():
        return from_repository(str(path), state)
    if library == "torchvision":
        return from_torchvision(model, state)
    if library in ("checkpoints", "runs"):  # Whoever holds these names on the Hub, they are not meant.
        raise InputError(f"The model folder {name!r} does not exist. Our checkpoints are in a clone of the repository.")
    if model and library != "timm":
        if not name[0].isalnum() or "/" in model or path.parent.is_dir():
            raise InputError(f"The model folder {name!r} does not exist.")
        return from_repository(name, state)

    import timm

    if timm.is_model(model or name):
        return from_timm(model or name, state)
    if model:
        return from_repository(name, state)
    raise unknown_name("model", name, [*PINNED, *CONVERTED, *timm.list_models()])


def load_classifier(
    name: str | Path,
    *,
    weights: str | Path | None = None,
    size: int | Sequence[int] | None = None,
    mean: Statistic | None = None,
    std: Statistic | None = None,
    class_names: Sequence[str] | None = None,
) -> Classifier:
    """A module in evaluation mode that maps [0, 1] NCHW images of any size to logits.

    Args:
        name: A short name (`rn-50`), `timm/NAME`, `torchvision/NAME[.WEIGHTS]`, a Hub id, a model folder, or
            an import path (`package.module:name`, `file.py:name`). `NAME@FILE` is short for `weights=FILE`.
        weights: A safetensors file, a state dict, a Lightning checkpoint or one of our folders, for that architecture.
        size, mean, std, class_names: Override what the weights declare.
    """
    name, file = str(name), None if weights is None else str(weights)
    if file is None and "@" in name and not Path(name).exists():
        name, _, file = name.partition("@")
    with torch.inference_mode(False), private_randomness(torch.device("cpu")), loading("classifier", name):
        classifier = _load(name, file and str(Path(file).expanduser()))
    if size is not None:
        classifier.input_size = as_size(size)
    if mean is not None:
        classifier.input_mean = channel_statistic(mean)
    if std is not None:
        classifier.input_std = channel_statistic(std)
    if class_names is not None:
        classifier.class_names = list(class_names)
    return classifier.eval()
