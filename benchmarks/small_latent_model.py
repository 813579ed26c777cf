"""Train a small Stable Diffusion pipeline on CIFAR-10, to check the short chain's settings on a latent model.

    python benchmarks/small_latent_model.py --out runs/small-latent-model
    aca evaluate --config recipes/laptop/latent-noise-levels.yaml

It has the real parts, schedule and format: a KL autoencoder whose latents are scaled to unit variance, and a
UNet that attends to a text encoder's view of "a photo of a <class>", which is empty one time in five.
"""

import argparse
from itertools import chain, islice, repeat

import torch
from architectures import stable_diffusion
from torch.nn import functional as F
from torch.utils.data import DataLoader

from aca_lightning.data import DataSource
from aca_lightning.manifolds import fastest_dtype, load_manifold


def train(network, loss_of, batches, steps):
    optimizer = torch.optim.Adam(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps, pct_start=0.1)
    dtype = fastest_dtype(torch.device("cpu"))
    for step, batch in enumerate(islice(batches, steps), 1):
        with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
            loss = loss_of(*batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % 200 == 0:
            print(f"{type(network).__name__} step {step}: loss {loss.item():.4f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="uoft-cs/cifar10")
    parser.add_argument("--out", required=True)
    parser.add_argument("--steps", type=int, nargs=2, default=(800, 1600), help="for the autoencoder and the UNet")
    options = parser.parse_args()

    torch.manual_seed(0)
    images = DataSource(options.data, split="train").open()
    batches = chain.from_iterable(repeat(DataLoader(images, 16, shuffle=True)))
    pipeline = stable_diffusion(small=True)
    vae, unet, manifold = pipeline.vae, pipeline.unet, load_manifold(pipeline)

    def reconstruction(pixels, _):
        posterior = vae.encode(2 * pixels - 1).latent_dist
        return F.mse_loss(vae.decode(posterior.sample()).sample.float(), 2 * pixels - 1) + 1e-6 * posterior.kl().mean()

    train(vae, reconstruction, batches, options.steps[0])
    with torch.no_grad():
        sample = torch.cat([pixels for pixels, _ in islice(batches, 32)])
        vae.register_to_config(scaling_factor=1 / vae.encode(2 * sample - 1).latent_dist.mean.std().item())
        texts = manifold.embed([*(f"a photo of a {name}" for name in images.class_names), ""])

    def denoising(pixels, labels):
        with torch.no_grad():
            clean = manifold.encode(pixels)
        noise, times = torch.randn_like(clean), torch.randint(1000, (len(clean),))
        text = texts[labels.where(torch.rand(len(labels)) > 0.2, -1)]
        return F.mse_loss(
            manifold.predict(pipeline.scheduler.add_noise(clean, noise, times), times, text).float(), noise
        )

    train(unet, denoising, batches, options.steps[1])
    pipeline.save_pretrained(options.out)


if __name__ == "__main__":
    main()
