"""Classifiers by name."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import nn

from aca_lightning.errors import InputError, loading, unknown_name
from aca_lightning.isolation import private_randomness
from aca_lightning.models.checkpoints import is_checkpoint, read_checkpoint
from aca_lightning.models.cifar import ARCHITECTURES
from aca_lightning.models.classifier import Classifier, Statistic, channel_statistic
from aca_lightning.models.libraries import from_repository, from_timm, from_torchvision
from aca_lightning.models.weights import load_state, read_state
from aca_lightning.models.zoo import CONVERTED, PINNED
from aca_lightning.names import import_object, is_import_path
from aca_lightning.pixels import as_size


def _from_checkpoint(folder: Path) -> Classifier:
    config, state = read_checkpoint(folder, "classifier")
    network = load_state(ARCHITECTURES[config["architecture"]](config["classes"]), state)
    network.to(memory_format=torch.channels_last)
    return Classifier(network, **config["preprocessing"])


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
        weights: A safetensors file, a state dict or a Lightning checkpoint for that architecture.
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
