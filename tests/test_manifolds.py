import json
import shutil
from pathlib import Path

import pytest
import torch
from diffusers import DDIMInverseScheduler, DDIMScheduler, DDPMPipeline, StableDiffusionPipeline
from helpers import photos

from aca_lightning import ACA, InputError
from aca_lightning.manifolds import load_manifold
from aca_lightning.manifolds.chain import Mapping
from aca_lightning.manifolds.ddim import denoise, invert, schedule, timestep_at
from aca_lightning.randomness import Draws

CPU = torch.device("cpu")
PROMPTS = ["a cat", "a cup of coffee"]
RELEASE = {"clip_sample": False, "set_alpha_to_one": False, "steps_offset": 0}


def reference(folder):
    pipeline = StableDiffusionPipeline.from_pretrained(folder)
    pipeline.scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, **RELEASE)
    return pipeline


@pytest.mark.parametrize("fixture", ["sd_folder", "sd2_folder"])
@torch.no_grad()
def test_guided_sampling_matches_the_diffusers_pipeline(fixture, request):
    folder = request.getfixturevalue(fixture)
    manifold, latents = load_manifold(folder), torch.randn(2, 4, 8, 8)
    expected = reference(folder)(PROMPTS, latents=latents, num_inference_steps=5, output_type="pt").images
    for step in schedule(manifold, 5):
        latents = denoise(manifold, latents, step, manifold.embed(PROMPTS), manifold.embed(["", ""]), 7.5)
    torch.testing.assert_close(manifold.decode(latents).clamp(0, 1), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("fixture", ["sd_folder", "sd2_folder"])
@torch.no_grad()
def test_inversion_matches_the_diffusers_scheduler(fixture, request):
    folder = request.getfixturevalue(fixture)
    manifold, pipeline, images = load_manifold(folder), reference(folder), photos(2, 16)
    scheduler = DDIMInverseScheduler.from_config(pipeline.scheduler.config)
    scheduler.set_timesteps(5)
    text = pipeline.encode_prompt(PROMPTS, CPU, 1, False)[0]
    latents = pipeline.vae.encode(2 * images - 1).latent_dist.mean * pipeline.vae.config.scaling_factor
    for t in scheduler.timesteps:
        output = pipeline.unet(latents, t, text).sample
        if scheduler.config.prediction_type == "v_prediction":
            # diffusers converts v at the level that the step leaves; the network was asked about the one it reaches.
            alpha = scheduler.alphas_cumprod[t]
            output = alpha.sqrt() * output + (1 - alpha).sqrt() * latents
        noise_scheduler = DDIMInverseScheduler.from_config(scheduler.config, prediction_type="epsilon")
        noise_scheduler.set_timesteps(5)
        latents = noise_scheduler.step(output, t, latents).prev_sample
    found = invert(manifold, manifold.encode(images), schedule(manifold, 5), manifold.embed(PROMPTS))[0]
    torch.testing.assert_close(found, latents, atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_pixel_sampling_matches_the_diffusers_scheduler(pixel_folder):
    manifold, pipeline = load_manifold(pixel_folder), DDPMPipeline.from_pretrained(pixel_folder)
    scheduler = DDIMScheduler.from_config(pipeline.scheduler.config, **RELEASE)
    scheduler.set_timesteps(4)
    expected = found = torch.randn(2, 3, 16, 16)
    for t, step in zip(scheduler.timesteps, schedule(manifold, 4), strict=True):
        expected = scheduler.step(pipeline.unet(expected, t).sample, t, expected).prev_sample
        found = denoise(manifold, found, step)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-4)


def test_the_papers_schedule_and_noise_matching(sd_folder, pixel_folder):
    assert [step.timestep for step in schedule(load_manifold(sd_folder), 50)] == list(range(980, -1, -20))
    for manifold in map(load_manifold, (sd_folder, pixel_folder)):
        alpha = manifold.alphas[timestep_at(manifold, 0.8)]
        assert ((1 - alpha) / alpha) ** 0.5 == pytest.approx(0.8, abs=0.005)


def reconstruction(manifold, images, prompts, iterations, cache=None):
    mapping = Mapping(5, None, "ddim", False, 7.5, iterations, 0.01)
    chain = mapping.chain(manifold, images, prompts, Draws(images), cache)
    with torch.no_grad():
        return chain(torch.zeros_like(chain.trajectory[0]))


def test_null_text_lowers_the_reconstruction_error_of_every_image(sd_folder):
    manifold, images = load_manifold(sd_folder).placed(CPU, torch.float32), photos(2, 16)
    without, optimised = (
        (reconstruction(manifold, images, PROMPTS, n) - manifold.encode(images)).square().mean((1, 2, 3))
        for n in (0, 10)
    )
    assert (optimised < 0.7 * without).all()


def test_each_image_stops_optimising_on_its_own(sd_folder):
    from aca_lightning.manifolds.null_text import optimise_null_text

    manifold = load_manifold(sd_folder).placed(CPU, torch.float64)
    steps, start = schedule(manifold, 5)[:1], torch.randn(2, 4, 8, 8, dtype=torch.float64)
    text, null = manifold.embed(PROMPTS), manifold.embed(["", ""])
    wanted = denoise(manifold, start, steps[0], text, null, 7.5) + torch.tensor([1e-3, 1.0]).view(2, 1, 1, 1)
    found = optimise_null_text(
        manifold, [start, wanted], steps, text, null, guidance=7.5, iterations=5, learning_rate=0.01
    )
    moved = (found[:, 0] - null).abs().amax((1, 2))
    assert moved[0] <= 0.01 < 0.04 < moved[1]  # one Adam step against five


@pytest.mark.parametrize("inversion", ["noise", "ddim"])
def test_an_anchored_chain_returns_its_source(sd_folder, inversion):
    manifold, images = load_manifold(sd_folder).placed(CPU, torch.float64), photos(2, 16).double()
    chain = Mapping(3, 0.6, inversion, True, 1.0, 0, 0.01).chain(manifold, images, PROMPTS, Draws(images))
    zero = torch.zeros_like(chain.trajectory[0])
    torch.testing.assert_close(chain(zero), manifold.encode(images))
    assert (chain(zero + 0.1) - chain(zero)).abs().mean() > 0.01


def test_the_cache_is_keyed_by_pixels_prompt_model_and_settings(sd_folder, sd2_folder, tmp_path, monkeypatch):
    first, second = (load_manifold(folder).placed(CPU, torch.float32) for folder in (sd_folder, sd2_folder))
    images, inverted = photos(3, 16), []
    monkeypatch.setattr(
        "aca_lightning.manifolds.chain.invert", lambda m, clean, *a: inverted.append(len(clean)) or invert(m, clean, *a)
    )
    fresh = reconstruction(first, images[:2], PROMPTS, 1, tmp_path)
    assert torch.equal(reconstruction(first, images[:2], PROMPTS, 1, tmp_path), fresh)
    assert inverted == [2]
    reconstruction(first, images[[0, 2]], PROMPTS, 1, tmp_path)
    reconstruction(first, images[:2], ["a dog", PROMPTS[1]], 1, tmp_path)
    reconstruction(second, images[:2], PROMPTS, 1, tmp_path)
    reconstruction(first, images[:2], PROMPTS, 2, tmp_path)
    assert inverted == [2, 1, 1, 2, 2]
    for entry in tmp_path.rglob("*.safetensors"):
        entry.write_bytes(entry.read_bytes()[:200])
    assert torch.equal(reconstruction(first, images[:2], PROMPTS, 1, tmp_path), fresh)


def test_other_kinds_of_model_are_refused_by_name(sd_folder, tmp_path):
    index = Path(shutil.copytree(sd_folder, tmp_path / "xl")) / "model_index.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | {"_class_name": "StableDiffusionXLPipeline"}))
    with pytest.raises(InputError, match="StableDiffusionXLPipeline cannot serve"):
        load_manifold(index.parent)


def test_a_model_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(InputError, match=r"Could not download or read the diffusion model .*local copy"):
        load_manifold(tmp_path)


def test_a_users_pipeline_is_neither_cast_nor_frozen(pixel_folder, net, batch):
    pipeline = DDPMPipeline.from_pretrained(pixel_folder)
    ACA(manifold=pipeline, precision="bfloat16", iterations=1)(net, *batch)
    assert all(p.dtype == torch.float32 and p.requires_grad and p.grad is None for p in pipeline.unet.parameters())


def test_the_distilled_denoiser_is_close_to_its_teacher_and_refuses_other_levels():
    student, teacher = load_manifold("distilled"), load_manifold("google/ddpm-cifar10-32")
    alpha, noise = teacher.alphas[100], torch.randn(4, 3, 32, 32)
    noisy = alpha**0.5 * student.encode(photos()) + (1 - alpha) ** 0.5 * noise
    with torch.no_grad():
        assert (student.noise(noisy, 100) - teacher.noise(noisy, 100)).square().mean() < 0.03
    with pytest.raises(InputError, match="knows timesteps"):
        student.noise(noisy, 5)
    with pytest.raises(InputError, match="knows noise levels up to"):
        schedule(student, 1, 3.0)
