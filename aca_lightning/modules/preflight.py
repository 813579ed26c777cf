"""Checks that stop an evaluation before it spends time on figures that would mean nothing."""

from collections.abc import Mapping

import torch
from torch import nn

from aca_lightning.data import NO_LABEL, Classes, ImageSet
from aca_lightning.defenses.base import read
from aca_lightning.errors import InputError
from aca_lightning.isolation import evaluating
from aca_lightning.metrics.outcomes import NO_PREDICTION, near_chance, predict
from aca_lightning.modules.work import read_batch

_ROUNDS, _PER_ROUND = 8, 8


def _device(model: nn.Module) -> torch.device:
    return next(model.parameters(), torch.empty(0)).device


@torch.no_grad()
def shared_classes(models: Mapping[str, nn.Module], image: torch.Tensor) -> Classes:
    """The classes that all `models` predict. They must agree on them, or labels would mean different things."""
    found = {}
    for label, model in models.items():
        with evaluating(model):
            count = read(model, image[None].to(_device(model))).shape[1]
        found[label] = Classes(count, getattr(model, "class_names", None))
    first, classes = next((item for item in found.items() if item[1].names), next(iter(found.items())))
    for label, other in found.items():
        if other.count != classes.count:
            raise InputError(
                f"{first} has {classes.count} classes but {label} has {other.count}. Surrogates and victims "
                "must predict the same classes; name both with --surrogate and --victims."
            )
        if other.names and other.names != classes.names and sorted(other.names) == sorted(classes.names or ()):
            raise InputError(f"{label} has the classes of {first} in another order. Reorder its outputs to match.")
    return classes


def check_labels(images: ImageSet, classes: Classes, targeted: bool) -> None:
    for entry in images.entries if images.labelled else ():
        if not 0 <= entry.label < classes.count or not NO_LABEL <= entry.target < classes.count:
            raise InputError(
                f"{entry.id} has the label {entry.label}, but the models have {classes.count} classes, counted "
                "from 0. Use models that fit the data, or labels that count from 0."
            )
        if targeted and entry.target == entry.label:
            raise InputError(f"The target of {entry.id} equals its label. Give it another in the label file.")


@torch.no_grad()
def _shifts(model: nn.Module, images: ImageSet, classes: Classes) -> list[int | None]:
    """Prediction less label for a sample of the images; None for NaN."""
    bar = near_chance(classes.count)
    order = torch.randperm(len(images), generator=torch.Generator().manual_seed(0))
    shifts: list[int | None] = []
    for indices in order[: _ROUNDS * _PER_ROUND].split(_PER_ROUND):
        for group in read_batch(images, indices.tolist(), {}).groups:
            with evaluating(model):
                predictions = predict(read(model, group.images.to(_device(model)))).tolist()
            for index, prediction in zip(group.indices, predictions, strict=True):
                shifts.append(None if prediction == NO_PREDICTION else prediction - images.entries[index].label)
        if shifts.count(0) / len(shifts) >= max(0.6, 1.5 * bar):  # clear already
            break
    return shifts


def _wrong_base(shifts: list[int | None], classes: Classes) -> str | None:
    shift = max((-1, 1), key=shifts.count)
    if shifts.count(shift) <= max(shifts.count(0), len(shifts) * 0.4) or classes.count <= 2:
        return None
    base = int(shift < 0)
    return (
        f"With every label {'lowered' if base else 'raised'} by one it gets {shifts.count(shift)} right, so "
        f"the labels count from {base}: pass --label-base {base}."
    )


def knows_labels(model: nn.Module, images: ImageSet, classes: Classes) -> bool:
    """Whether `model` is above chance on `images` before it is trained on them."""
    shifts = _shifts(model, images, classes)
    # An untrained model that always names one class is off by one on many images of a few classes.
    if (cause := _wrong_base(shifts, classes)) and len({entry.label for entry in images.entries}) > 4:
        raise InputError(
            f"The model gets {shifts.count(0)} of {len(shifts)} training images right. {cause} If they are other "
            "classes than the model's, pass --new-head true."
        )
    return shifts.count(0) / len(shifts) > near_chance(classes.count)


def check_accuracy(label: str, model: nn.Module, images: ImageSet, classes: Classes) -> None:
    """Stop if `model` is near chance on clean images: every attack on it would look perfect."""
    shifts = _shifts(model, images, classes)
    right, n = shifts.count(0), len(shifts)
    if wrong_base := _wrong_base(shifts, classes):
        cause = wrong_base
    elif right / n > near_chance(classes.count):
        return
    elif None in shifts:
        cause = "It returns NaN. Check its weights and precision."
    else:
        cause = (
            "Likely causes: the labels follow another class order or base (--label-base), the model was "
            "trained on other data, or it needs a size or normalisation, as in 'NAME(size=224, mean=0.5, std=0.5)'."
        )
    raise InputError(
        f"{label} gets {right} of {n} clean images right, which is near chance, so any attack would look "
        f"perfect. {cause} If this is intended, pass --allow-chance."
    )
