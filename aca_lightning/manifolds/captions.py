"""Prompts written by an image captioner."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from aca_lightning.errors import loading
from aca_lightning.pixels import to_uint8, with_channels

BLIP2 = "Salesforce/blip2-flan-t5-xl"
_BLIP2_QUESTION = "Question: What does this photograph show, in detail? Answer:"


class Captioner:
    """A transformers image-to-text model, such as BLIP-2 or BLIP, by Hub id or folder. Decodes greedily."""

    def __init__(self, name: str) -> None:
        self.name = name

    def check(self) -> None:
        """Fail now if the model is out of reach, without loading weights that a cache may make needless."""
        from transformers import AutoConfig

        with loading("captioner", self.name):
            AutoConfig.from_pretrained(self.name)

    @cached_property
    def parts(self) -> tuple[Any, Any]:
        from transformers import AutoModelForImageTextToText, AutoProcessor

        with torch.inference_mode(False), loading("captioner", self.name):
            processor = AutoProcessor.from_pretrained(self.name)
            return processor, AutoModelForImageTextToText.from_pretrained(self.name).eval()

    @torch.no_grad()
    def __call__(self, images: Tensor) -> list[str]:
        processor, model = self.parts
        question = {"text": [_BLIP2_QUESTION] * len(images)} if model.config.model_type == "blip-2" else {}
        inputs = processor(
            images=list(to_uint8(with_channels(images, 3)).cpu()),
            input_data_format="channels_first",
            return_tensors="pt",
            **question,
        )
        tokens = model.to(images.device).generate(
            **inputs.to(images.device, model.dtype), max_new_tokens=60, do_sample=False
        )
        model.cpu()  # BLIP-2 would hold 16 GB of the GPU throughout the attack.
        captions = processor.batch_decode(tokens, skip_special_tokens=True)
        # Decoder-only language models repeat the question before they answer it.
        return [caption.rpartition("Answer:")[2].strip() for caption in captions]
