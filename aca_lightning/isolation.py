"""Contexts that keep an attack from leaving any trace on the caller's models or random state."""

import inspect
import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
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
    # Lightning refuses `self.log` outside a step, and an attack's passes are not the user's metrics.
    loggers = [(vars(module), vars(module).get("log")) for module, _ in flags if hasattr(type(module), "log_dict")]
    try:
        for attributes, _ in loggers:
            attributes["log"] = lambda *_, **__: None
        model.eval()
        yield
    finally:
        for attributes, own in loggers:
            attributes.pop("log", None)
            attributes.update({} if own is None else {"log": own})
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


def captured(function: Any) -> dict[str, Any]:
    """What a callable holds, by name: its closure and globals, its bound object, or its arguments or attributes."""
    if isinstance(function, partial):
        given = {str(position): value for position, value in enumerate(function.args)}
        return {**captured(function.func), **given, **function.keywords}
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if inspect.isfunction(function):
        found = inspect.getclosurevars(function)
        return {**dict(sorted(found.globals.items())), **found.nonlocals}
    return {} if isinstance(function, type) else dict(getattr(function, "__dict__", {}))


@contextmanager
def frozen(model: nn.Module) -> Iterator[None]:
    """Keep someone else's `backward()` from reaching the weights' gradients, or DDP's hooks on them."""
    trained = [weight for weight in model.parameters() if weight.requires_grad and not weight.is_inference()]
    try:
        for weight in trained:
            weight.requires_grad_(False)
        yield
    finally:
        for weight in trained:
            weight.requires_grad_(True)


@contextmanager
def without_cudnn() -> Iterator[None]:
    enabled, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


class CloneInferenceTensors(TorchFunctionMode):
    """Lets gradients pass tensors made under inference mode, such as a cache filled by an earlier validate."""

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        def usable(value: Any) -> Any:
            if type(value) in (list, tuple):
                return type(value)(map(usable, value))
            return value.clone() if isinstance(value, torch.Tensor) and value.is_inference() else value

        return func(*map(usable, args), **{key: usable(value) for key, value in (kwargs or {}).items()})
