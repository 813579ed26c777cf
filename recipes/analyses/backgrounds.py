"""What does a background alone read as?

    python recipes/analyses/backgrounds.py checkpoints/cifar10-standard checkpoints/cifar10-pgd [--data DIR]

An image's outer quarters, mirrored inward, cover its subject. These backgrounds are clustered by colour and grain,
without labels or a model. A verdict counts only on images of other classes, which no remnant of a subject explains.
"""

import argparse
from pathlib import Path

import torch
from torch.nn import functional as F
from torchvision.utils import save_image

from aca_lightning import load_classifier
from aca_lightning.attacks.aids.clustering import kmeans, nearest
from aca_lightning.attacks.aids.colour import LAB
from aca_lightning.data import Classes, DataSource
from aca_lightning.pixels import resize


def backgrounds(images):
    quarter = images.shape[3] // 4
    left, right = images[..., :quarter], images[..., -quarter:]
    return torch.cat([left, left.flip(3), right.flip(3), right], 3)


def clusters(images, count):
    lab = LAB.of(images)
    looks = F.adaptive_avg_pool2d(torch.cat([lab, lab[:, :1].diff(dim=2, prepend=lab[:, :1, :1]).abs()], 1), (2, 1))
    points = ((looks - looks.mean(0)) / looks.std(0)).flatten(1)[None]
    return nearest(points, kmeans(points, count, iterations=30))[0]


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", default="uoft-cs/cifar10")
    parser.add_argument("--limit", type=int, default=2000)
    parser.add_argument("--clusters", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("runs/backgrounds.png"))
    options = parser.parse_args()

    models = [load_classifier(name) for name in options.models]
    classes = Classes(len(models[0].class_names), models[0].class_names)
    images, labels = torch.utils.data.default_collate(list(DataSource(options.data, limit=options.limit).open(classes)))
    images = backgrounds(images)
    members = clusters(images, options.clusters)
    verdicts = [torch.cat([model(part).argmax(1) for part in images.split(128)]) for model in models]
    sheet = torch.ones(options.clusters, 12, 3, 64, 64)
    print("cluster", "n", *options.models, sep=" | ")
    for cluster in members.unique().tolist():
        inside, cells = members == cluster, []
        for verdict in verdicts:
            others = ~F.one_hot(labels[inside], classes.count).bool()
            shares = (F.one_hot(verdict[inside], classes.count) * others).sum(0) / others.sum(0).clamp(min=1)
            cells.append(f"{classes.name(int(shares.argmax()))} {shares.max():.0%}")
        print(cluster, int(inside.sum()), *cells, sep=" | ")
        sheet[cluster, : int(inside.sum())] = resize(images[inside][:12], 64)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    save_image(sheet.flatten(0, 1), options.out, nrow=12)
    print(f"A row for each cluster: {options.out}")


if __name__ == "__main__":
    main()
