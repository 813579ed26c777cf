"""Weight files from elsewhere. Nothing in them is executed."""

import pickle
from collections.abc import Callable, Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from aca_lightning.errors import InputError, loading
from aca_lightning.files import replacing


def downloaded(url: str | Path) -> Path:
    """The file at `url`, kept in PyTorch's cache."""
    path = Path(torch.hub.get_dir(), "checkpoints", str(url).rpartition("/")[2])
    if not path.exists():
        with replacing(path) as scratch:
            torch.hub.download_url_to_file(str(url), str(scratch))
    return path


def read_state(path: str | Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file, a state dict, or a training checkpoint that holds one."""
    if not Path(path).is_file():
        raise InputError(f"The weights file {str(path)!r} does not exist.")
    with loading("weights", path):
        if Path(path).suffix == ".safetensors":
            return load_file(path)
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise InputError(
                f"{path} holds more than tensors and plain values, and loading it could run code. If you "
                "trust it, open it yourself and save only its state_dict()."
            ) from error
        for key in ("state_dict", "model_state_dict", "model", "net"):
            if isinstance(state.get(key), Mapping):
                state = state[key]
        return {key: value for key, value in state.items() if isinstance(value, Tensor)}


def _unwrapped(network: nn.Module, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """`state` without the prefix that a wrapper put on the network's keys, such as `module.` or `model.`."""
    wanted = [key for key in network.state_dict() if "num_batches_tracked" not in key]
    prefixes = [key.removesuffix(wanted[0]) for key in state if key.endswith(wanted[0])]
    whole = [prefix for prefix in prefixes if all(prefix + key in state for key in wanted)]
    if len(whole) != 1:
        problem = f"hold several copies of it, under {whole}" if whole else f"start {list(state)[:2]}"
        raise InputError(
            f"The weights do not fit the architecture, whose keys start {wanted[:2]}: they {problem}. Name "
            "the architecture that they were saved from, and keep one copy."
        )
    return {key.removeprefix(whole[0]): value for key, value in state.items() if key.startswith(whole[0])}


def load_state(network: nn.Module, state: Mapping[str, Tensor]) -> nn.Module:
    try:
        network.load_state_dict(_unwrapped(network, state))
    except RuntimeError as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"The weights do not fit the architecture that was named. {reason}") from error
    return network


def with_state(network: nn.Module, state: Mapping[str, Tensor], rebuild: Callable[[int], nn.Module]) -> nn.Module:
    """`network` with `state`; or `rebuild(classes)` with it, if the weights have another head."""
    head, weights = list(network.state_dict().items())[-1]
    classes = _unwrapped(network, state)[head].shape[:1]
    return load_state(network if classes == weights.shape[:1] else rebuild(classes[0]), state)
