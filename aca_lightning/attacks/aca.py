"""The Adversarial Content Attack (Chen et al., NeurIPS 2023): move an image's latent on a diffusion manifold."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import torch
from torch import Tensor

from aca_lightning.attacks.base import Attack
from aca_lightning.attacks.goal import Goal, Loss
from aca_lightning.attacks.prompts import write_prompts
from aca_lightning.attacks.rendering import Renderer, texture_weights
from aca_lightning.attacks.steps import accumulate, ascend
from aca_lightning.attacks.surrogate import Model, Surrogate
from aca_lightning.attacks.views import views_of
from aca_lightning.data import ImageSet
from aca_lightning.manifolds import Manifold, fastest_dtype, load_manifold
from aca_lightning.manifolds.captions import BLIP2, Captioner
from aca_lightning.manifolds.chain import Mapping
from aca_lightning.metrics.fidelity import Floor, is_small
from aca_lightning.models.classifier import Classifier, Statistic, channel_statistic
from aca_lightning.pixels import per_image, quantize, resize
from aca_lightning.randomness import Draws

_PAPER: dict[str, Any] = {
    "manifold": "CompVis/stable-diffusion-v1-4",
    "precision": "float32",
    "steps": 50,
    "noise": None,
    "inversion": "ddim",
    "anchored": False,
    "guidance": 7.5,
    "null_text_iterations": 10,
    "captioner": BLIP2,
    "gradient": "skip",
    "iterations": 10,
    "step_size": 0.04,
    "radius": 0.1,
    "momentum": 1.0,
    "loss": "cross_entropy",
    "distance_weight": 0.1,
    "views": 1,
    "flat_weight": 1.0,
    "floor": None,
}
_FAST: dict[str, Any] = {"manifold": "distilled", "views": 6, "keep": "last"}


@dataclass(kw_only=True, eq=False)
class ACA(Attack):
    """The short anchored chain; `ACA.paper()` is the same loop with the published settings.

    Args:
        manifold: A Hub id, a diffusers folder or pipeline, or a `Manifold`.
        working_size: The side at which the manifold runs. Default: its native size; a short chain on a pixel
            model follows larger images up to three times that.
        precision: Of the manifold's networks. "auto" is bfloat16 where the hardware is fast at it.
            float64 images always run in float64.
        steps: DDIM steps (T). 0 leaves the denoiser out.
        noise: The ratio of noise to signal where the chain starts. None spans the whole schedule.
        inversion: How the starting latent is found: seeded forward "noise", or "ddim" inversion.
        anchored: Add back what each step misses, so that no perturbation returns the source exactly.
        guidance: The classifier-free guidance scale (w) of a text-conditioned manifold.
        null_text_iterations: Adam steps on each null embedding (N_i), under guidance.
        null_text_rate: Their learning rate (zeta).
        prompt: One text, or one for each image. "{class}" stands for the name of the label.
        captioner: Writes the prompts if there are none: a Hub id, a folder, or a function of images.
        class_names: For "{class}". Default: the model's own.
        cache: A folder that keeps captions and DDIM inversions.
        gradient: "exact" back-propagates through the chain; "skip" only through the decoder.
        iterations: Attack steps (N_a). Default: 4, or 16 toward targets.
        step_size: Of each signed step on the latent (eta). Default: all steps just cross the ball.
        radius: The L-infinity bound on the latent's change (kappa). Default: 0.7 of the latents' spread,
            which is 0.35 on a pixel model and 0.7 on Stable Diffusion.
        momentum: The decay of the accumulated gradient (mu). 0 switches it off.
        boundary: Differentiable boundary processing. Without it, pixels are clipped only at the end.
        loss: "margin" or "cross_entropy".
        distance_weight: Of the distance to the source (beta).
        distance: "l2" is the released norm, on what the model sees; "mse" is the printed form, on pixels.
        surrogate_std: The std in the "l2" distance. Default: the model's own if it is known, else 1.
        views: The image itself, and this many less one random views, share each gradient. Default: 16, or 8
            for images up to 64 px.
        flat_weight: The share of the edit that reaches flat regions, where it would show. 1 is all of it.
        keep: Return the latest iterate that was "fooling" the model, else the last; or always the "last".
        floor: The fidelity that every result keeps, or None.
    """

    manifold: Any = "google/ddpm-cifar10-32"
    working_size: int | None = None
    precision: Literal["auto", "bfloat16", "float16", "float32"] = "auto"

    steps: int = 1
    noise: float | None = 0.34
    inversion: Literal["noise", "ddim"] = "noise"
    anchored: bool = True
    guidance: float = 1.0
    null_text_iterations: int = 0
    null_text_rate: float = 0.01
    prompt: str | Sequence[str] | None = None
    captioner: str | Callable[[Tensor], Sequence[str]] | None = None
    class_names: Sequence[str] | None = field(default=None, repr=False)
    cache: str | Path | None = field(default=None, compare=False)

    gradient: Literal["exact", "skip"] = "exact"
    iterations: int | None = None
    step_size: float | None = None
    radius: float | None = None
    momentum: float = 0.5
    boundary: bool = True
    loss: Loss = "margin"
    distance_weight: float = 0.0
    distance: Literal["l2", "mse"] = "l2"
    surrogate_std: Statistic | None = None
    views: int | None = None
    flat_weight: float = 0.05
    keep: Literal["fooling", "last"] = "fooling"
    floor: Floor | None = field(default_factory=Floor)

    @classmethod
    def paper(cls, **settings: Any) -> Self:
        """Algorithm 1 as released: Stable Diffusion 1.4, BLIP-2 captions, null text, skip gradient, no floor."""
        return cls(**{**_PAPER, **settings})

    @classmethod
    def fast(cls, **settings: Any) -> Self:
        """The same loop on the small distilled denoiser inside the package. For training."""
        return cls(**{**_FAST, **settings})

    def but(self, **settings: Any) -> Self:
        """A copy with other `settings`, which shares the models that this one has loaded."""
        return replace(self, **{"manifold": self._manifold, "captioner": self._captioner, **settings})

    def perturb(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        """Adversarial Latent Optimization: lines 11 to 16 of Algorithm 1."""
        render = self.renderer(surrogate, images, goal, draws)
        delta = velocity = torch.zeros_like(render.chain.trajectory[0])
        kept, found = render.sources, torch.zeros(len(images), dtype=torch.bool, device=images.device)
        iterations = (4 if goal.targets is None else 16) if self.iterations is None else self.iterations
        radius = self.latent_radius
        step_size = radius * max(0.1, 2.2 / max(1, iterations)) if self.step_size is None else self.step_size
        for k in range(iterations + 1):
            last = k == iterations
            with torch.set_grad_enabled(not last):
                iterate, latent = render(delta)
            if self.keep == "fooling":
                fooled = surrogate.fooled(quantize(iterate.detach()), goal)
                kept, found = iterate.detach().where(per_image(fooled), kept), found | fooled
            if not last:
                gain = self._gain(surrogate, iterate, render.sources, goal, draws)
                (gradient,) = torch.autograd.grad(gain, latent)
                velocity = accumulate(velocity, gradient, self.momentum)
                delta = ascend(delta, velocity, step_size, radius)
        self._require(  # NaN from any iteration has stayed in the velocity.
            bool(velocity.isfinite().all() & iterate.isfinite().all()),
            "the diffusion model gave NaN or infinity. Check its weights, or pass precision='float32'",
        )
        return render.finish(kept.where(per_image(found), iterate))

    def renderer(self, surrogate: Surrogate, images: Tensor, goal: Goal, draws: Draws) -> Renderer:
        """Image Latent Mapping: lines 1 to 9 of Algorithm 1."""
        if self.inversion == "ddim" or self.prompt is not None:  # Bad labels or models fail before slow work.
            surrogate.gradient(images[None], goal, self.loss)
        manifold = self._manifold.placed(images.device, self.arithmetic(images.device, images.dtype))
        prompts = [""] * len(images)
        if manifold.conditional:
            names = self.class_names or getattr(surrogate.models[0], "class_names", None)
            prompt = self.prompt
            if prompt is not None and not isinstance(prompt, str):
                self._require(len(prompt) == goal.batch_size, f"{len(prompt)} prompts for {goal.batch_size} images")
                prompt = [prompt[row] for row in goal.rows.tolist()]
            prompts = write_prompts(images, goal.labels, prompt, self._captioner, names, self.cache)
        elif self.prompt is not None:
            warnings.warn("The manifold is unconditional, so the prompt has no effect.", stacklevel=2)
        working = self._working_side(images)
        mapping = Mapping(**{setting.name: getattr(self, setting.name) for setting in fields(Mapping)})
        resized = resize(images, manifold.fit_size(images.shape, working))
        sources = surrogate.shrink(images) if self.anchored else images
        return Renderer(
            mapping.chain(manifold, resized, prompts, draws, self.cache),
            images,
            sources,
            transfer=self.anchored or working < math.sqrt(images[0, 0].numel()),
            exact=self.gradient == "exact",
            boundary=self.boundary,
            weights=None if self.flat_weight == 1 else texture_weights(sources, self.flat_weight),
            limits=None if self.floor is None else self.floor.of(images),
        )

    @property
    def latent_radius(self) -> float:
        return 0.7 * self._manifold.spread if self.radius is None else self.radius

    def _working_side(self, images: Tensor) -> float:
        native = self._manifold.native_size
        largest = native * (1 if self.noise is None else self._manifold.largest_scale)
        return self.working_size or min(max(math.sqrt(images[0, 0].numel()), native), largest)

    def images_per_pass(self, surrogate: Surrogate, images: Tensor) -> int:
        graphs = max(1, self.steps) if self.gradient == "exact" else 1
        fitting = int(self._manifold.cpu_pixels / (graphs * self._working_side(images) ** 2))
        return max(1, min(fitting, super().images_per_pass(surrogate, images)))

    def _gain(self, surrogate: Surrogate, iterate: Tensor, images: Tensor, goal: Goal, draws: Draws) -> Tensor:
        """A scalar with the gradient of equation 8, averaged over views and models.

        The classifier's passes are finished here, so the manifold is traversed once however many there were.
        """
        views = views_of(iterate, self.views or (8 if is_small(images) else 16), draws)
        gain = (views * surrogate.gradient(views, goal, self.loss)).sum() / len(views)
        if self.distance_weight:
            distances = torch.stack([self._distance(model, iterate - images) for model in surrogate.models])
            gain = gain - self.distance_weight * distances.mean(0).sum()
        return gain

    def _distance(self, model: Model, change: Tensor) -> Tensor:
        if self.distance == "mse":
            return change.square().mean((1, 2, 3))
        std: Statistic
        size, std = (model.input_size, model.input_std) if isinstance(model, Classifier) else (None, 1.0)
        seen, std = resize(change, size or change.shape), std if self.surrogate_std is None else self.surrogate_std
        return torch.linalg.vector_norm(seen / channel_statistic(std).to(change, non_blocking=True), dim=(1, 2, 3))

    @cached_property
    def _manifold(self) -> Manifold:
        return load_manifold(self.manifold)

    @cached_property
    def _captioner(self) -> Callable[[Tensor], Sequence[str]] | None:
        return Captioner(self.captioner) if isinstance(self.captioner, str) else self.captioner

    def prepare(self, pool: ImageSet | None = None) -> None:
        if self._manifold.conditional and self.prompt is None and isinstance(self._captioner, Captioner):
            self._captioner.check()

    def describe(self) -> dict[str, Any]:
        return {**super().describe(), "manifold": self._manifold.fingerprint}

    def arithmetic(self, device: torch.device, dtype: torch.dtype) -> torch.dtype:
        if dtype == torch.float64:
            return dtype
        return fastest_dtype(device) if self.precision == "auto" else getattr(torch, self.precision)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("steps", "null_text_iterations", "iterations", "step_size", "radius", "momentum"):
            self._require((getattr(self, name) or 0) >= 0, f"{name} must be 0 or more")
        self._require(self.views is None or self.views >= 1, "views must be 1 or more")
        self._require(self.noise is None or self.noise > 0, "noise must be positive, or None")
        self._require(self.working_size is None or self.working_size > 0, "working_size must be positive")
        self._require(0 <= self.flat_weight <= 1, "flat_weight must lie in [0, 1]")
        self._require(self.floor is None or isinstance(self.floor, Floor), "floor must be a Floor or None")
