"""Time our attacks beside the same ones in torchattack, torchattacks and Foolbox, each called directly.

python benchmarks/libraries.py [--repeats 3]
"""

import argparse
import warnings
from functools import partial

import foolbox
import torchattack
import torchattacks
from measuring import DEVICE, classifier_name, hardware, header, measured, photographs, row

from aca_lightning import create_attack, load_classifier
from aca_lightning.attacks.adapters import _plain_gradient

SHAPES = [(32, 256), (224, 64)] if DEVICE.type == "cuda" else [(32, 1), (32, 64), (224, 1), (224, 8)]
RADIUS = 8 / 255


def calls(model):
    """For each attack: ours, then each library's, at the same radius and number of gradients."""
    wrapped = foolbox.PyTorchModel(model, (0, 1), DEVICE)

    def fool(attack, radius=RADIUS):
        return lambda images, labels: attack.run(wrapped, images, labels, epsilon=radius)

    def ours(name, **settings):
        return partial(create_attack(name, **settings), model)

    attacks = foolbox.attacks
    return {
        "fgsm": (ours("fgsm"), torchattack.FGSM(model, device=DEVICE), torchattacks.FGSM(model), fool(attacks.FGSM())),
        "pgd": (
            ours("pgd"),
            torchattack.PGD(model, device=DEVICE, steps=10),
            torchattacks.PGD(model, steps=10),
            fool(attacks.LinfPGD(steps=10)),
        ),
        "pgd, L2": (
            ours("pgd", norm="l2", radius=1.0),
            torchattack.PGDL2(model, device=DEVICE, steps=10),
            torchattacks.PGDL2(model, steps=10),
            fool(attacks.L2PGD(steps=10), 1.0),
        ),
        "mifgsm": (
            ours("mifgsm"),
            torchattack.MIFGSM(model, device=DEVICE, steps=10),
            torchattacks.MIFGSM(model, steps=10),
            fool(attacks.LinfMomentumIterativeFastGradientMethod(steps=10)),
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="The fastest of these counts.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(hardware())
    header("px", "batch", "attack", "ours, ms/image", "torchattack", "torchattacks", "Foolbox")
    for size, count in SHAPES:
        model, images = load_classifier(classifier_name(size)).to(DEVICE), photographs(count, size).to(DEVICE)
        # The libraries' L2 attacks fail on channels-last tensors.
        images = images.contiguous()
        model.register_forward_pre_hook(_plain_gradient)
        labels = model(images).argmax(1)
        for name, rivals in calls(model).items():
            best = [float("inf")] * len(rivals)
            for _ in range(options.repeats):
                for index, call in enumerate(rivals):
                    with measured() as timed:
                        call(images.clone(), labels)
                    best[index] = min(best[index], timed.seconds)
            row(size, count, name, 1000 * best[0] / count, *(f"{theirs / best[0]:.2f}x" for theirs in best[1:]))


if __name__ == "__main__":
    main()
