"""Stable Diffusion 1.4's architecture with random weights, which needs no download."""

from string import ascii_lowercase

from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer


def stable_diffusion(small=False):
    """The full-size pipeline, or one of the same kind for 32 px images. The tokenizer spells words out."""
    widths, text_width = ((16, 32), 32) if small else ((128, 256, 512, 512), 768)
    shared = {"layers_per_block": 1, "norm_num_groups": 8} if small else {"layers_per_block": 2}
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * len(widths),
        up_block_types=("UpDecoderBlock2D",) * len(widths),
        block_out_channels=widths,
        mid_block_add_attention=not small,
        **shared,
    )
    layout = {
        "block_out_channels": (32, 64),
        "down_block_types": ("DownBlock2D", "DownBlock2D"),
        "up_block_types": ("UpBlock2D", "UpBlock2D"),
        "attention_head_dim": 2,
    }
    unet = UNet2DConditionModel(
        sample_size=16 if small else 64, cross_attention_dim=text_width, **shared, **(layout if small else {})
    )
    depth = {"num_hidden_layers": 1, "num_attention_heads": 2} if small else {"num_attention_heads": 12}
    config = CLIPTextConfig(hidden_size=text_width, intermediate_size=4 * text_width, **depth)
    if small:
        config.vocab_size, config.bos_token_id, config.eos_token_id = 54, 0, 1
    tokens = ["<|startoftext|>", "<|endoftext|>", *ascii_lowercase, *(f"{letter}</w>" for letter in ascii_lowercase)]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    tokenizer = CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=24 if small else 77)
    scheduler = DDIMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", clip_sample=False, steps_offset=1
    )
    parts = vae, CLIPTextModel(config), tokenizer, unet, scheduler, None, None
    return StableDiffusionPipeline(*parts, requires_safety_checker=False)
