"""Building a network again from the description in a checkpoint, with no download and none of a user's code."""

from typing import Any

from torch import Tensor, nn

from aca_lightning.errors import InputError
from aca_lightning.models.cifar import ARCHITECTURES
from aca_lightning.models.classifier import logits_of


class TransformersNetwork(nn.Module):
    def __init__(self, model: nn.Module, bgr: bool, first_class: int) -> None:
        super().__init__()
        self.model, self.bgr, self.first_class = model, bgr, first_class

    def forward(self, images: Tensor) -> Tensor:
        return logits_of(self.model(pixel_values=images.flip(1) if self.bgr else images))[:, self.first_class :]


def build(architecture: str | dict[str, Any], classes: int) -> nn.Module:
    """A network with fresh weights. `architecture` is one of ours by name, or a library's `Classifier.architecture`."""
    if isinstance(architecture, str):
        return ARCHITECTURES[architecture](classes)
    if architecture["library"] == "timm":
        import timm

        # Neither a path nor a Hub id, and no arguments that name files.
        options = {key: value for key, value in architecture["options"].items() if "pretrained" not in key}
        return timm.models.model_entrypoint(architecture["name"])(**{**options, "num_classes": classes})
    if architecture["library"] == "torchvision":
        from torchvision import models

        options = {**architecture["options"], "weights": None, "num_classes": classes}
        return models.get_model(architecture["name"], **options)

    from transformers import AutoConfig, AutoModelForImageClassification

    config = AutoConfig.for_model(**architecture["config"], num_labels=classes + architecture["first_class"])
    model = AutoModelForImageClassification.from_config(config, trust_remote_code=False)
    return TransformersNetwork(model, architecture["bgr"], architecture["first_class"])


def replace_head(network: Any, old: int, new: int) -> None:
    """Give `network`, which predicts `old` classes, a fresh last layer for `new` ones."""
    if hasattr(network, "reset_classifier"):
        network.reset_classifier(new)
        return
    hidden = network.first_class if isinstance(network, TransformersNetwork) else 0
    layers = [item for item in network.named_modules() if isinstance(item[1], nn.Linear | nn.Conv2d)]
    if not layers or len(layers[-1][1].weight) != old + hidden:
        raise InputError(
            f"Cannot give the model a new head: its last linear layer does not have its {old} outputs. Build it "
            f"with {new} outputs yourself."
        )
    heads = [layers[-1], *(item for item in layers[:-1] if "aux" in item[0].lower() and len(item[1].weight) == old)]
    for name, head in heads:
        options = {"bias": head.bias is not None, "device": head.weight.device, "dtype": head.weight.dtype}
        if isinstance(head, nn.Linear):
            network.set_submodule(name, nn.Linear(head.in_features, new + hidden, **options))
        else:
            network.set_submodule(name, nn.Conv2d(head.in_channels, new + hidden, head.kernel_size, **options))
    if hasattr(network, "num_classes"):
        network.num_classes = new
