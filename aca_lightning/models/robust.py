"""The robust models of the ACA paper's Table 2 whose weights are published outside any model library."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from aca_lightning.data.classes import imagenet_classes
from aca_lightning.errors import InputError
from aca_lightning.files import replacing
from aca_lightning.models.classifier import Classifier
from aca_lightning.models.libraries import from_torchvision
from aca_lightning.models.weights import downloaded, load_state, read_state

_ENSEMBLE_URL = "https://github.com/ylhz/tf_to_pytorch_model/releases/download/v1.0/tf2torch_{}_adv_inc_v3.npy"
_SHAPE_URL = (
    "https://bitbucket.org/robert_geirhos/texture-vs-shape-pretrained-models/raw/"
    "60b770e128fffcbd8562a3ab3546c1a735432d03/resnet50_finetune_60_epochs_lr_decay_after_30_start_"
    "resnet50_train_45_epochs_combined_IN_SF-ca06340c.pth.tar"
)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core")
        if (module, name) in (("numpy", "ndarray"), ("numpy", "dtype")):
            return getattr(np, name)
        if (module, name) == ("numpy.core.multiarray", "_reconstruct"):
            return np.empty(0).__reduce__()[0]
        if (module, name) == ("numpy.core.multiarray", "scalar"):
            return np.float32(0).__reduce__()[0]
        raise InputError(f"The weights file refers to {module}.{name}, but only NumPy arrays are safe to load.")


def _read_layers(path: Path) -> dict[str, dict[str, Any]]:
    """The dictionary that `numpy.save` pickled, without running anything that it names."""
    with path.open("rb") as file:
        major, _ = np.lib.format.read_magic(file)
        (np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0)(file)
        return _ArraysOnly(file, encoding="latin1").load().item()


def _inception_state(network: nn.Module, layers: dict[str, dict[str, Any]]) -> dict[str, Tensor]:
    """TensorFlow's layers under timm's names. Sorted by name, the convolutions are in timm's order."""
    sources = sorted(key for key in layers if key.endswith("/Conv2D") and "Logits" not in key)
    units = [name.removesuffix(".conv") for name, m in network.named_modules() if isinstance(m, nn.Conv2d)]
    state = {}
    for unit, source in zip(units, sources, strict=True):
        norm = layers[source.removesuffix("Conv2D") + "BatchNorm/FusedBatchNorm"]
        state[f"{unit}.conv.weight"] = layers[source]["weights"]
        state[f"{unit}.bn.weight"] = norm.get("scale", np.ones_like(norm["mean"]))
        for ours, theirs in (("bias", "bias"), ("running_mean", "mean"), ("running_var", "var")):
            state[f"{unit}.bn.{ours}"] = norm[theirs]
    (head,) = (layer for key, layer in layers.items() if "Logits/Conv2d_1c_1x1" in key and "weights" in layer)
    state["fc.weight"], state["fc.bias"] = head["weights"][1:, :, 0, 0], head["bias"][1:]  # 0 is background.
    return {key: torch.tensor(np.ascontiguousarray(value)) for key, value in state.items()}


def _exclude_padding(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    """Turns the 3x3 average that timm takes over the padding too into TensorFlow's, which leaves it out."""
    (pooled,) = inputs
    return pooled / nn.functional.avg_pool2d(torch.ones_like(pooled[:1, :1]), 3, 1, 1)


def ensemble_inception(variant: str, file: str | None) -> Classifier:
    """Inc-v3 ens3 or ens4, from the published `.npy` file. A downloaded one is kept as safetensors too."""
    import timm

    network = timm.create_model("inception_v3")
    for name, module in network.named_modules():
        if name.endswith("branch_pool"):
            module.register_forward_pre_hook(_exclude_padding)
    path = Path(file) if file else downloaded(_ENSEMBLE_URL.format(variant))
    converted = path.with_suffix(".safetensors")
    if file and path.suffix == ".npy":
        state = _inception_state(network, _read_layers(path))
    else:
        if not file and not converted.exists():
            with replacing(converted) as scratch:
                scratch.write_bytes(save(_inception_state(network, _read_layers(path))))
        state = read_state(file or converted)
    names = list(imagenet_classes().values())
    return Classifier(load_state(network, state), size=299, mean=0.5, std=0.5, class_names=names)


def _resnet50(file: str | Path) -> Classifier:
    state = {key: value for key, value in read_state(file).items() if "aux_bn" not in key}
    return from_torchvision("resnet50.IMAGENET1K_V1", state)


def shape_resnet(file: str | None) -> Classifier:
    return _resnet50(file or downloaded(_SHAPE_URL))


def debiased_resnet(file: str | None) -> Classifier:
    if file is None:
        raise InputError(
            "Res-De cannot be downloaded automatically. Fetch the debiased ResNet-50 linked from "
            "github.com/LiYingwei/ShapeTextureDebiasedTraining, and name it as res-de@FILE."
        )
    return _resnet50(file)
