"""The colouriser of Zhang et al. (2017), which paints a grey image from a few coloured hints."""

from pathlib import Path

import torch
from torch import Tensor, nn

from aca_lightning.errors import loading
from aca_lightning.models.checkpoints import read_checkpoint
from aca_lightning.models.weights import downloaded, load_state, read_state

PUBLISHED = "http://colorization.eecs.berkeley.edu/siggraph/models/pytorch.pth"
BUNDLED = Path(__file__).parent / "cifar10-colouriser"
BINS = 23
"""Along each of a and b, for the distribution of likely colours."""


def _convolution(inputs: int, outputs: int, dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation)


def _stage(inputs: int, outputs: int, depth: int, dilation: int = 1) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for number in range(depth):
        layers += [_convolution(outputs if number else inputs, outputs, dilation), nn.ReLU()]
    return [*layers, nn.BatchNorm2d(outputs)]


class Colouriser(nn.ModuleDict):
    """Its layers carry the published checkpoint's names, and that has a `width` of 64."""

    def __init__(self, width: int = 64) -> None:
        a, b, c, d = (width * factor for factor in (1, 2, 4, 8))
        layers: dict[str, list[nn.Module]] = {
            "model1": _stage(4, a, 2),
            "model2": _stage(a, b, 2),
            "model3": _stage(b, c, 3),
            "model4": _stage(c, d, 3),
            "model5": _stage(d, d, 3, 2),
            "model6": _stage(d, d, 3, 2),
            "model7": _stage(d, d, 3),
            "model8up": [nn.ConvTranspose2d(d, c, 4, 2, 1)],
            "model3short8": [_convolution(c, c)],
            "model8": [nn.ReLU(), *_stage(c, c, 2)],
            "model9up": [nn.ConvTranspose2d(c, b, 4, 2, 1)],
            "model2short9": [_convolution(b, b)],
            "model9": [nn.ReLU(), *_stage(b, b, 1)],
            "model10up": [nn.ConvTranspose2d(b, b, 4, 2, 1)],
            "model1short10": [_convolution(a, b)],
            "model10": [nn.ReLU(), _convolution(b, b), nn.LeakyReLU(0.2)],
            "model_class": [nn.Conv2d(c, BINS**2, 1)],
            "model_out": [nn.Conv2d(b, 2, 1), nn.Tanh()],
        }
        super().__init__({name: nn.Sequential(*stage) for name, stage in layers.items()})

    def forward(self, lightness: Tensor, hints: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """The colours, and the quarter-size features from which `model_class` gives their distribution.

        All is in centred Lab, with sides that are multiples of 8. The mask is 0.5 at a hint and -0.5 elsewhere.
        """
        one = self["model1"](torch.cat([lightness, hints, mask], 1).contiguous(memory_format=torch.channels_last))
        two = self["model2"](one[..., ::2, ::2])
        three = self["model3"](two[..., ::2, ::2])
        deep = three[..., ::2, ::2]
        for number in range(4, 8):
            deep = self[f"model{number}"](deep)
        eight = self["model8"](self["model8up"](deep) + self["model3short8"](three))
        nine = self["model9"](self["model9up"](eight) + self["model2short9"](two))
        return self["model_out"](self["model10"](self["model10up"](nine) + self["model1short10"](one))), eight


def load_colouriser(source: str | Path) -> nn.Module:
    """The published weights, a file in their format, or a folder from `aca train-colouriser`."""
    with loading("colouriser (cadv-local does without it)", source), torch.inference_mode(False):
        if Path(source).is_dir():
            state = read_checkpoint(Path(source), "colouriser")[1]
        else:
            state = read_state(downloaded(source) if source == PUBLISHED else source)
        first = next(value for key, value in state.items() if key.endswith("model1.0.weight"))
        with torch.random.fork_rng([]):
            network = Colouriser(len(first))
        # The published file may also hold fixed upsampling layers, which only the entropy map passes.
        return load_state(network, {key: value for key, value in state.items() if "upsample" not in key})
