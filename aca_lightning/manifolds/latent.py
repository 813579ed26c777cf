"""Text-conditioned diffusion in an autoencoder's latent space: Stable Diffusion 1.x and 2.x."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from aca_lightning.manifolds.base import Manifold
from aca_lightning.pixels import as_size, with_channels


class LatentManifold(Manifold):
    """Wraps the UNet, VAE, text encoder and tokenizer of a `StableDiffusionPipeline`."""

    conditional = True

    def __init__(self, pipeline: Any, alphas: Sequence[float], prediction: str) -> None:
        reduction, config = pipeline.vae_scale_factor, pipeline.unet.config
        multiple = reduction * 2 ** (len(config.block_out_channels) - 1)
        super().__init__(alphas, prediction, reduction * max(as_size(config.sample_size)), multiple)
        self.unet, self.vae = pipeline.unet, pipeline.vae
        self.text_encoder, self.tokenizer = pipeline.text_encoder, pipeline.tokenizer

    def encode(self, images: Tensor) -> Tensor:
        posterior = self.vae.encode((2 * with_channels(images, 3) - 1).to(self.dtype)).latent_dist
        return posterior.mean.to(images.dtype) * self.vae.config.scaling_factor

    def decode(self, latents: Tensor) -> Tensor:
        decoded = self.vae.decode((latents / self.vae.config.scaling_factor).to(self.dtype)).sample
        return (decoded.to(latents.dtype) + 1) / 2

    def predict(self, latents: Tensor, timestep: Tensor, text: Tensor | None) -> Tensor:
        return self.unet(latents, timestep, encoder_hidden_states=text).sample

    def embed(self, prompts: Sequence[str]) -> Tensor:
        distinct = list(dict.fromkeys(prompts))
        length = min(self.tokenizer.model_max_length, self.text_encoder.config.max_position_embeddings)
        tokens = self.tokenizer(distinct, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        embeddings = self.text_encoder(tokens.input_ids.to(self.text_encoder.device)).last_hidden_state
        return embeddings[[distinct.index(prompt) for prompt in prompts]]
