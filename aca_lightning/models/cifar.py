"""Networks for 32 px images: a small one from each family that the papers test on CIFAR-10, and their ResNet-18."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def _unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _network(*features: nn.Module, width: int, classes: int) -> nn.Sequential:
    pooled = nn.Sequential(*features, nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(pooled, nn.Linear(width, classes))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.branch = nn.Sequential(_unit(inputs, outputs, stride=stride), _unit(outputs, outputs)[:2])
        self.shortcut = _unit(inputs, outputs, 1, stride)[:2] if inputs != outputs else nn.Identity()
        self.activation = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.branch(x) + self.shortcut(x))


class _Concatenation(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


def resnet(classes: int) -> nn.Module:
    """A ten-layer ResNet. Most of its work is at 16 px and below, where a CPU is efficient."""
    blocks = _Residual(32, 64, 2), _Residual(64, 128, 2), _Residual(128, 128), _Residual(128, 256, 2)
    return _network(_unit(3, 32), *blocks, width=256, classes=classes)


def resnet18(classes: int) -> nn.Module:
    """With a 3x3 stem and no pooling, as is usual on CIFAR-10."""
    blocks = [_Residual(64, 64), _Residual(64, 64)]
    for width in (128, 256, 512):
        blocks += [_Residual(width // 2, width, 2), _Residual(width, width)]
    return _network(_unit(3, 64), *blocks, width=512, classes=classes)


def vgg(classes: int) -> nn.Module:
    """A plain stack of 3x3 convolutions and max pooling."""
    layers = [_unit(3, 32), nn.MaxPool2d(2)]
    for inputs, outputs in ((32, 64), (64, 96), (96, 128)):
        layers += [_unit(inputs, outputs), _unit(outputs, outputs), nn.MaxPool2d(2)]
    return _network(*layers, width=128, classes=classes)


def densenet(classes: int) -> nn.Module:
    """Three dense blocks: every layer reads all earlier outputs of its block."""
    layers: list[nn.Module] = [_unit(3, 32)]
    width, growth = 32, 32
    for depth, narrowed in ((2, 64), (3, 96), (3, 160)):
        layers.append(nn.AvgPool2d(2))
        for _ in range(depth):
            layers.append(_Concatenation([nn.Identity(), _unit(width, growth)]))
            width += growth
        layers.append(_unit(width, narrowed, 1))
        width = narrowed
    return _network(*layers, width=width, classes=classes)


def _inception(inputs: int, outputs: int) -> nn.Module:
    eighth = outputs // 8
    return _Concatenation(
        [
            _unit(inputs, 2 * eighth, 1),
            nn.Sequential(_unit(inputs, 2 * eighth, 1), _unit(2 * eighth, 4 * eighth)),
            nn.Sequential(_unit(inputs, eighth, 1), _unit(eighth, eighth, 5)),
            nn.Sequential(nn.MaxPool2d(3, 1, 1), _unit(inputs, eighth, 1)),
        ]
    )


def googlenet(classes: int) -> nn.Module:
    """Inception blocks: 1x1, 3x3, 5x5 and pooling branches side by side."""
    stem = _unit(3, 32), nn.MaxPool2d(2), _unit(32, 64), nn.MaxPool2d(2)
    blocks = _inception(64, 128), _inception(128, 128), nn.MaxPool2d(2), _inception(128, 256)
    return _network(*stem, *blocks, width=256, classes=classes)


ARCHITECTURES: dict[str, Callable[[int], nn.Module]] = {
    "cifar/resnet": resnet,
    "cifar/resnet18": resnet18,
    "cifar/vgg": vgg,
    "cifar/densenet": densenet,
    "cifar/googlenet": googlenet,
}
