"""Our checkpoint folders: `model.safetensors` in float16 beside a stamped `config.json`."""

import json
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save
from torch import Tensor, nn

from aca_lightning.errors import InputError, loading
from aca_lightning.files import replacing, write_text

FORMAT_VERSION = 1


def write_checkpoint(folder: Path, kind: str, network: nn.Module, **config: Any) -> None:
    """The configuration is written last, so a folder that has one is whole."""
    tensors = {}
    for name, tensor in network.state_dict().items():
        half = tensor.half() if tensor.is_floating_point() else tensor
        tensors[name] = (half if half.isfinite().all() else tensor).cpu().contiguous()
    with replacing(folder / "model.safetensors") as scratch:
        scratch.write_bytes(save(tensors))
    stamped = {"format": f"aca-lightning/{kind}", "format_version": FORMAT_VERSION, **config}
    write_text(folder / "config.json", json.dumps(stamped, indent=2) + "\n")


def is_checkpoint(folder: Path, kind: str) -> bool:
    if not (folder / "config.json").is_file():
        return False
    with loading("configuration", folder / "config.json"):
        return bool(json.loads((folder / "config.json").read_bytes()).get("format") == f"aca-lightning/{kind}")


def read_checkpoint(folder: Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not is_checkpoint(folder, kind):
        raise InputError(f"{folder} is not a {kind} checkpoint folder: it has no config.json that says so.")
    with loading(kind, folder):
        config = json.loads((folder / "config.json").read_bytes())
        if config["format_version"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer aca-lightning. Upgrade to read it.")
        return config, load_file(folder / "model.safetensors")
