import pytest
import torch
from helpers import photos, predictions
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertTokenizer,
    Blip2Config,
    Blip2ForConditionalGeneration,
    Blip2Processor,
    BlipConfig,
    BlipForConditionalGeneration,
    BlipImageProcessor,
    BlipProcessor,
    PreTrainedTokenizerFast,
)

from aca_lightning import ACA, InputError
from aca_lightning.attacks.prompts import write_prompts
from aca_lightning.manifolds.captions import Captioner

WORDS = ["[PAD]", "[SEP]", "[UNK]", "[CLS]", "[MASK]", *(f"word{c}" for c in "abcdefghijklmnopqrstuvwxyz")]
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = {**SMALL, "image_size": 16, "patch_size": 8, "initializer_range": 0.5}
PIXELS = {"size": {"height": 16, "width": 16}}


def blip2(folder):
    """BLIP-2 with a T5 language model, like Salesforce/blip2-flan-t5-xl."""
    backend = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", eos_token="[SEP]")
    Blip2Processor(BlipImageProcessor(**PIXELS), tokenizer, num_query_tokens=2).save_pretrained(folder)
    t5 = {"model_type": "t5", "vocab_size": 32, "d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2}
    config = Blip2Config(
        vision_config=VISION,
        qformer_config={**SMALL, "encoder_hidden_size": 16},
        text_config={**t5, "decoder_start_token_id": 5},
        num_query_tokens=2,
        image_token_index=len(WORDS),
    )
    Blip2ForConditionalGeneration(config).save_pretrained(folder)


def blip(folder):
    tokenizer = BertTokenizer(vocab={word: i for i, word in enumerate(WORDS)})
    BlipProcessor(BlipImageProcessor(**PIXELS), tokenizer).save_pretrained(folder)
    text = {**SMALL, "vocab_size": len(WORDS), "bos_token_id": 5, "sep_token_id": 1, "encoder_hidden_size": 16}
    BlipForConditionalGeneration(BlipConfig(text_config=text, vision_config=VISION)).save_pretrained(folder)


@pytest.mark.parametrize("save", [blip2, blip])
def test_a_captioner_in_the_real_format_prompts_the_attack_and_is_cached(save, sd_folder, net, tmp_path):
    save(folder := tmp_path / "captioner")
    images = photos(2, 16)
    captions = Captioner(str(folder))(images)
    assert len(captions) == 2
    assert all("word" in caption for caption in captions)
    settings = {"manifold": sd_folder, "steps": 2, "iterations": 1, "null_text_iterations": 1}
    arguments = net, images, predictions(net, images)
    result = ACA.paper(captioner=str(folder), cache=tmp_path / "cache", **settings)(*arguments)
    assert torch.equal(result, ACA.paper(prompt=captions, **settings)(*arguments))
    (folder / "model.safetensors").unlink()  # A second attack must not need the captioner.
    assert torch.equal(result, ACA.paper(captioner=str(folder), cache=tmp_path / "cache", **settings)(*arguments))


def test_prompts_from_the_user_the_class_names_or_a_function():
    images, labels, names = photos(2), torch.tensor([1, 0]), ["tench, Tinca tinca", "goldfish"]
    assert write_prompts(images, labels, "a {class} {x}", None, names, None) == ["a goldfish {x}", "a tench {x}"]
    assert write_prompts(images, labels, ["one", "two"], None, None, None) == ["one", "two"]
    assert write_prompts(images, labels, None, lambda x: ["seen"] * len(x), None, None) == ["seen", "seen"]
    assert write_prompts(images, labels, None, None, None, None) == ["", ""]
    with pytest.raises(InputError, match="class_names"):
        write_prompts(images, labels, "a {class}", None, None, None)
    with pytest.raises(InputError, match="3 prompts for 2 images"):
        write_prompts(images, labels, ["a", "b", "c"], None, None, None)
