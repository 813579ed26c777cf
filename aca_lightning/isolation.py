"""Contexts that keep an attack from leaving any trace on the caller's models or random state."""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode


@contextmanager
def private_randomness(device: torch.device) -> Iterator[None]:
    """Put torch's, NumPy's and Python's global generators back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    accelerated = device.type not in ("cpu", "meta")
    try:
        with torch.random.fork_rng([device] * accelerated, device_type=device.type if accelerated else "cuda"):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextmanager
def _eval_mode(model: nn.Module) -> Iterator[None]:
    flags = [(module, module.training) for module in model.modules()]
    try:
        model.eval()
        yield
    finally:
        for module, training in flags:  # Parents first: `train` recurses, and would unfreeze BatchNorm.
            if module.training != training:
                module.train(training)
        for module, training in flags:  # A module may override `train` and ignore its argument.
            module.training = training


@contextmanager
def evaluating(model: Callable[..., Any]) -> Iterator[None]:
    """Hold `model` in evaluation mode, then restore the mode of each submodule.

    A plain function hides its modules, so they are caught as it calls them.
    """
    with ExitStack() as restore:
        owner = getattr(model, "__self__", model)
        if isinstance(owner, nn.Module):
            restore.enter_context(_eval_mode(owner))
        else:
            thread = threading.get_ident()

            def catch(module: nn.Module, _: Any) -> None:
                if module.training and threading.get_ident() == thread:
                    restore.enter_context(_eval_mode(module))

            restore.enter_context(register_module_forward_pre_hook(catch))
        yield


class CloneInferenceTensors(TorchFunctionMode):
    """Lets gradients pass tensors made under inference mode, such as a cache filled by an earlier validate."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        def usable(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(usable, value))
            return value.clone() if isinstance(value, torch.Tensor) and value.is_inference() else value

        return func(*map(usable, args), **{key: usable(value) for key, value in (kwargs or {}).items()})
