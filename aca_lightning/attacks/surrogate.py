"""The model, or ensemble of models, that an attack may query."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any, Self

import torch
from torch import Tensor, nn

from aca_lightning.attacks.goal import Goal, Loss, Objective
from aca_lightning.errors import InputError, ZeroGradientError
from aca_lightning.isolation import CloneInferenceTensors, captured, evaluating, without_cudnn
from aca_lightning.models.classifier import Classifier, input_dtype, logits_of
from aca_lightning.pixels import Size, as_size, per_image, quantize, resize

Model = Callable[[Tensor], Any]
Models = Model | Sequence[Model]

_CPU_PIXELS, _GPU_PIXELS = 2**17, 2**22  # in one pass; a CPU is fastest while activations stay in its caches
_NO_GRADIENT = (
    "The model gives no gradient with respect to its input: {cause}. Remove torch.no_grad(), .detach() and "
    "NumPy calls from its forward, use use_reentrant=False in activation checkpointing, attack a rounding or "
    "random defence adaptively, or attack a differentiable surrogate instead."
)


class _Function(nn.Module):
    def __init__(self, function: Model) -> None:
        super().__init__()
        self.function = function
        # These tell its device and identify its weights.
        self.held = nn.ModuleList(item for item in captured(function).values() if isinstance(item, nn.Module))

    def forward(self, images: Tensor) -> Any:
        with evaluating(self.function):
            return self.function(images)


def members(models: Models) -> list[nn.Module]:
    """One model or an ensemble, as a list of modules."""
    found: list[Any] = list(models) if isinstance(models, Sequence | nn.ModuleList) else [models]
    if not found or not all(map(callable, found)):
        raise InputError(
            "The model must be a module, a function from images to logits, or a list of those. To load one "
            "by name, call load_classifier."
        )
    return [model if isinstance(model, nn.Module) else _Function(model) for model in found]


class Surrogate(nn.Module):
    """Calls each model in its own dtype, under the autocast state that the attack's caller had."""

    def __init__(self, models: Models, device: torch.device) -> None:
        super().__init__()
        self.models = members(models)
        self.members = nn.ModuleList(self.models)  # so that `parameters()` finds their device
        self.pixel_budget = _CPU_PIXELS if device.type == "cpu" else _GPU_PIXELS
        # cuDNN's recurrent layers refuse a backward pass in evaluation mode.
        self._recurrent = any(isinstance(module, nn.RNNBase) for module in self.modules())
        inner = (module.input_size for module in self.modules() if isinstance(module, Classifier))
        self._most_pixels_read = max((math.prod(size) for size in inner if size), default=0)
        self._autocast = torch.is_autocast_enabled(device.type), torch.get_autocast_dtype(device.type)
        self._clones = self.training = False
        self._moved: Tensor | None = None

    def train(self, mode: bool = True) -> Self:
        """Does nothing: the modes of the caller's models are not an attack's to change."""
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Does nothing, for the same reason."""

    def _call(self, model: Model, images: Tensor) -> Tensor:
        enabled, dtype = self._autocast
        try:
            with (
                torch.autocast(images.device.type, dtype, enabled=enabled, cache_enabled=False),
                without_cudnn() if self._recurrent else nullcontext(),
                CloneInferenceTensors() if self._clones else nullcontext(),
            ):
                # A copy, in case the model normalises its input in place.
                return logits_of(model(images.to(input_dtype(model, images.dtype), copy=True)))
        except RuntimeError as error:
            if "requires grad" in str(error):
                raise InputError(_NO_GRADIENT.format(cause=f"it raised {str(error)!r}")) from error
            if "inference tensor" not in str(error).lower():
                raise
            if self._clones:
                raise InputError(
                    "The model holds tensors made under torch.inference_mode(), which gradients cannot "
                    "pass. Load a fresh copy of it outside inference mode."
                ) from error
        self._clones = True
        return self._call(model, images)

    def forward(self, images: Tensor) -> Tensor:
        """The mean logits of the models."""
        return torch.stack([self._call(model, images) for model in self.models]).mean(0)

    def images_per_pass(self, images: Tensor) -> int:
        """How many such images, as given or as a model enlarges them, make a pass of a reasonable size."""
        return max(1, self.pixel_budget // max(images[0, 0].numel(), self._most_pixels_read))

    def shrink(self, images: Tensor) -> Tensor:
        """Images far larger than any of the models reads, reduced to what still leaves them detail to spare."""
        if images[0, 0].numel() <= 2 * self._most_pixels_read or not self._most_pixels_read:
            return images
        sizes = (self._size_read(model, images[:1]) for model in self.models)
        wanted = max(160**2, 2 * max(map(math.prod, sizes)))
        scale = math.sqrt(wanted / images[0, 0].numel())
        return resize(images, [max(1, round(scale * side)) for side in images.shape[-2:]]) if scale < 0.8 else images

    @torch.no_grad()
    def _size_read(self, model: nn.Module, image: Tensor) -> Size:
        """The size to which `model` resizes `image`, if it is a `Classifier` or hands one the very same pixels."""
        if isinstance(model, Classifier) and model.input_size:
            return model.input_size
        sizes: list[Size] = []

        def watch(reader: Any, inputs: tuple[Tensor, ...]) -> None:
            untouched = bool(inputs) and torch.equal(inputs[0], image.to(inputs[0].dtype))
            sizes.append(reader.input_size if untouched else as_size(image.shape))

        with ExitStack() as hooks:
            for module in model.modules():
                if isinstance(module, Classifier) and module.input_size:
                    hooks.enter_context(module.register_forward_pre_hook(watch))
            self._call(model, image)
        return max(sizes, key=math.prod, default=as_size(image.shape))

    @torch.no_grad()
    def fooled(self, images: Tensor, goal: Goal) -> Tensor:
        """Which images reach the goal on every model."""
        return goal.reached(torch.stack([self._call(model, images) for model in self.models]))

    @torch.no_grad()
    def check(self, images: Tensor, goal: Goal) -> None:
        """Fail now on labels that the models do not have."""
        goal.check(self(images))

    def gradient(self, views: Tensor, goal: Goal, loss: Loss) -> Tensor:
        """The gradient of the loss at each of the (views, N, C, H, W), averaged over the models.

        Views share a pass while they fit its pixel budget. Losses are summed over images, so an image's
        gradient does not depend on its batch.
        """

        def losses(logits: Tensor) -> Tensor:
            return torch.cat([goal.loss(view, loss) for view in logits.split(len(goal.labels))])

        groups = views.split(max(1, self.images_per_pass(views[0]) // views.shape[1]))
        gradients = [self.probe(group.flatten(0, 1), losses)[1] for group in groups]
        return (gradients[0] if len(groups) == 1 else torch.cat(gradients)).unflatten(0, views.shape[:2])

    def gain(self, images: Tensor, goal: Goal, loss: Loss, rounded: bool = True) -> tuple[Tensor, Tensor]:
        """Each model's logits, and each image's loss, which is differentiable with respect to `images`.

        The models see `rounded` 8-bit pixels, so that an iterate that succeeds still does when it is returned.
        """
        logits, gradient = self.probe(quantize(images) if rounded else images, lambda z: goal.loss(z, loss))
        value = torch.stack([goal.loss(own, loss) for own in logits]).mean(0).to(images.dtype)
        return logits, value + ((images - images.detach()) * gradient).sum((1, 2, 3))

    def probe(self, images: Tensor, losses: Objective) -> tuple[Tensor, Tensor]:
        """The (models, N, classes) logits, and the gradient of `losses` at each image, averaged over the models."""
        images = images.detach().requires_grad_()
        logits, gradients = zip(*(self._gradient(model, images, losses) for model in self.models), strict=True)
        return torch.stack(logits), gradients[0] if len(gradients) == 1 else torch.stack(gradients).mean(0)

    def _gradient(self, model: Model, images: Tensor, losses: Objective) -> tuple[Tensor, Tensor]:
        logits = self._call(model, images)
        total = losses(logits).sum()
        try:
            (slope,) = torch.autograd.grad(total, logits)
            # On a confident image the slope is tiny, and would vanish in a float16 model. A power of two is exact.
            scale = torch.exp2(4 - slope.abs().amax(1).log2().ceil().clamp(min=-100))
            (gradient,) = torch.autograd.grad(logits, images, slope * scale[:, None])
        except RuntimeError as error:
            if not any(sign in str(error) for sign in ("require grad", "used in the graph", "reentrant")):
                raise
            raise InputError(_NO_GRADIENT.format(cause="its output is cut off from its input")) from error
        gradient = (gradient / per_image(scale).to(gradient)).nan_to_num(0.0, 0.0, 0.0)
        self._moved = gradient.any() if self._moved is None else self._moved | gradient.any()
        return logits.detach(), gradient

    def require_gradient(self) -> None:
        """Raise if every gradient so far was zero or NaN: the model would only look robust."""
        if self._moved is not None and not self._moved:
            cause = "it was zero or NaN everywhere (allow_zero_gradient=True accepts that)"
            raise ZeroGradientError(_NO_GRADIENT.format(cause=cause))
