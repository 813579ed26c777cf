"""Classifiers from timm, torchvision and transformers, with the preprocessing that their weights declare."""

import json
from collections.abc import Callable, Iterable, Mapping
from inspect import signature
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from aca_lightning.data.classes import imagenet_classes
from aca_lightning.errors import InputError, unknown_name
from aca_lightning.models.architectures import TransformersNetwork
from aca_lightning.models.classifier import Classifier
from aca_lightning.models.weights import load_state, with_state

State = Mapping[str, Tensor] | None


def _timm_or_torchvision(build: Callable[..., nn.Module], state: State) -> tuple[nn.Module, bool]:
    """The network, and whether it kept its published head."""
    network = fitted = build()
    if state is not None:
        fitted = with_state(network, state, lambda classes: build(num_classes=classes))
    return fitted.to(memory_format=torch.channels_last), fitted is network


def from_timm(name: str, state: State = None, options: Mapping[str, Any] | None = None) -> Classifier:
    """`name` is anything that `timm.create_model` takes; `options` are those that its repository builds it with."""
    import timm

    network: Any
    network, published = _timm_or_torchvision(
        lambda **head: timm.create_model(name, pretrained=state is None, **head), state
    )
    config, classes = network.pretrained_cfg, network.num_classes
    if not classes:
        raise InputError(f"{name} has no classification head. Choose weights that were trained to classify.")
    fixed = config.get("fixed_input_size") and "img_size" in signature(type(network)).parameters
    names = config.get("label_names") if published else None
    if classes == 1000 and not names:
        names = list(imagenet_classes().values())
    return Classifier(
        network,
        size=config["input_size"],
        mean=config["mean"],
        std=config["std"],
        class_names=names,
        interpolation="bicubic" if config.get("interpolation") == "bicubic" else "bilinear",
        architecture={
            "library": "timm",
            "name": config["architecture"],
            "options": {**(options or {}), **({"img_size": config["input_size"][1:]} if fixed else {})},
        },
    )


def from_torchvision(name: str, state: State = None) -> Classifier:
    """`name` is `resnet50`, or `resnet50.IMAGENET1K_V1` to pin the weights."""
    from torchvision import models

    architecture, _, tag = name.partition(".")
    if architecture not in models.list_models(models):
        raise unknown_name("torchvision classifier", architecture, models.list_models(models))
    choices = models.get_model_weights(architecture).__members__
    if (tag := tag.upper() or "DEFAULT") not in choices:
        raise unknown_name(f"weights of {architecture}", tag, choices)
    weights = choices[tag]

    def options(keys: Iterable[str]) -> dict[str, Any]:
        if architecture not in ("inception_v3", "googlenet"):
            return {}
        auxiliary = any("aux" in key.lower() for key in keys)  # As the pretrained ones are built.
        return {"transform_input": True, "init_weights": False, "aux_logits": auxiliary}

    given = {"weights": weights} if state is None else options(state)
    network, published = _timm_or_torchvision(lambda **head: models.get_model(architecture, **given, **head), state)
    preset = weights.transforms()
    return Classifier(
        network,
        size=preset.crop_size[0],
        mean=preset.mean,
        std=preset.std,
        class_names=weights.meta["categories"] if published else None,
        interpolation=preset.interpolation.value,
        architecture={"library": "torchvision", "name": architecture, "options": options(network.state_dict())},
    )


def from_transformers(source: str, state: State = None) -> Classifier:
    from PIL import Image
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    model, report = AutoModelForImageClassification.from_pretrained(
        source, dtype=torch.float32, output_loading_info=True
    )
    if state is not None:
        load_state(model, state)
    elif missing := sorted(key for key in report["missing_keys"] if "num_batches_tracked" not in key):
        raise InputError(
            f"{source} has no weights for {missing[0]}, so its predictions would be random. Choose a "
            "checkpoint that was trained to classify."
        )
    # Processors describe themselves in many ways, so we watch what this one does to three plain images.
    processor = AutoImageProcessor.from_pretrained(source)
    plain = [Image.new("RGB", (256, 256), colour) for colour in ("black", "white", "red")]
    seen = processor(images=plain, return_tensors="pt")["pixel_values"].double()
    black, white, red = seen[:, :, seen.shape[2] // 2, seen.shape[3] // 2]
    bgr = bool(red[0] == black[0])
    mean, std = (values.flip(0) if bgr else values for values in (-black / (white - black), 1 / (white - black)))
    names = [model.config.id2label[index] for index in range(model.config.num_labels)]
    first_class = int(len(names) == 1001 and names[0] == "background")
    config = {key: value for key, value in model.config.to_diff_dict().items() if key not in ("id2label", "label2id")}
    return Classifier(
        TransformersNetwork(model, bgr, first_class),
        size=seen.shape[2:],
        mean=mean,
        std=std,
        class_names=None if names[0] == "LABEL_0" else names[first_class:],
        interpolation="bicubic" if processor.resample == Image.Resampling.BICUBIC else "bilinear",
        architecture={"library": "transformers", "config": config, "bgr": bgr, "first_class": first_class},
    )


def from_repository(source: str, state: State = None) -> Classifier:
    """A Hub id or a folder in timm's or transformers' layout."""
    from huggingface_hub import hf_hub_download

    local = Path(source).is_dir()
    config = Path(source, "config.json") if local else Path(hf_hub_download(source, "config.json"))
    if "architecture" in (settings := json.loads(config.read_bytes())):
        return from_timm(f"local-dir:{source}" if local else f"hf-hub:{source}", state, settings.get("model_args"))
    return from_transformers(source, state)
