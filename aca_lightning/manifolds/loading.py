"""Manifolds from a Hub id, a diffusers folder or a loaded pipeline."""

from pathlib import Path
from typing import Any

import torch

from aca_lightning.errors import InputError, loading
from aca_lightning.isolation import private_randomness
from aca_lightning.manifolds.base import Manifold
from aca_lightning.manifolds.distilled import BUNDLED, load_distilled
from aca_lightning.manifolds.latent import LatentManifold
from aca_lightning.manifolds.pixel import PixelManifold
from aca_lightning.models.checkpoints import is_checkpoint

_PIXEL = ("DDPMPipeline", "DDIMPipeline", "PNDMPipeline")
_LATENT = ("StableDiffusionPipeline", "StableDiffusionImg2ImgPipeline")


def _refuse(kind: str) -> InputError:
    return InputError(
        f"A {kind} cannot serve as a manifold. Use Stable Diffusion 1.x or 2.x (StableDiffusionPipeline) or "
        "an unconditional pixel model (DDPMPipeline, DDIMPipeline), or subclass Manifold."
    )


def _from_pipeline(pipeline: Any) -> Manifold:
    from diffusers import DDIMScheduler

    kind = type(pipeline).__name__
    if kind not in _PIXEL + _LATENT:
        raise _refuse(kind)
    if not hasattr(pipeline.scheduler, "alphas_cumprod"):
        raise _refuse(f"pipeline with a {type(pipeline.scheduler).__name__}")
    schedule, unet = DDIMScheduler.from_config(pipeline.scheduler.config), pipeline.unet
    alphas, prediction = schedule.alphas_cumprod.tolist(), schedule.config.prediction_type
    if unet.class_embedding is not None:
        raise _refuse("class-conditional UNet")
    if kind in _PIXEL:
        return PixelManifold(unet, alphas, prediction)
    if type(pipeline.vae).__name__ != "AutoencoderKL":
        raise _refuse(f"pipeline with a {type(pipeline.vae).__name__}")
    if unet.config.in_channels != pipeline.vae.config.latent_channels:
        raise _refuse("UNet for inpainting or depth")
    if unet.config.time_cond_proj_dim is not None:
        raise _refuse("latent consistency model")
    return LatentManifold(pipeline, alphas, prediction)


def _read_pipeline(source: str) -> Any:
    import diffusers

    kind = diffusers.DiffusionPipeline.load_config(source)["_class_name"]
    if kind in _PIXEL:
        return diffusers.DDPMPipeline.from_pretrained(source)
    if kind in _LATENT:
        return diffusers.StableDiffusionPipeline.from_pretrained(
            source, safety_checker=None, feature_extractor=None, requires_safety_checker=False
        )
    raise _refuse(kind)


def load_manifold(source: Any) -> Manifold:
    """`source` is a Hub id, a diffusers folder, a diffusers pipeline, a `Manifold`, a folder that
    `aca distill` wrote, or "distilled" for the denoiser inside the package.
    """
    if isinstance(source, Manifold):
        return source
    with torch.inference_mode(False), private_randomness(torch.device("cpu")):
        if isinstance(source, str | Path):
            folder = BUNDLED if source == "distilled" else Path(source)
            if is_checkpoint(folder, "denoiser"):
                return load_distilled(folder)
            with loading("diffusion model", source):
                source = _read_pipeline(str(source))
        return _from_pipeline(source)
