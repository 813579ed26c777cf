"""Fitting a classifier to the images that it is about to learn: its head, and their size."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch.utilities import rank_zero_info
from torch import nn

from aca_lightning.attacks.surrogate import members
from aca_lightning.data import Classes, DataSource, ImageSet, as_source, open_images, sample_image
from aca_lightning.errors import InputError, unknown_name
from aca_lightning.models import Classifier, load_classifier
from aca_lightning.models.architectures import build, replace_head
from aca_lightning.models.cifar import ARCHITECTURES
from aca_lightning.modules.preflight import check_labels, knows_labels, shared_classes
from aca_lightning.names import by_label

_MEAN, _STD = 0.5, 0.25


def is_from_scratch(model: Any) -> bool:
    return isinstance(model, str) and model.startswith("cifar/") and not Path(model).exists()


def _labelled(data: Any, classes: Classes | None) -> ImageSet:
    images = open_images(data, classes, training=True)
    if not images.labelled:
        raise InputError("Training needs labels: use class folders, a label file or a labelled data set.")
    return images


def _own_classes(images: ImageSet) -> Classes:
    names = images.class_names
    classes = Classes(len(names) if names else 1 + max(entry.label for entry in images.entries), names)
    if classes.count < 2:
        raise InputError("The training images are all of one class. A classifier needs two or more.")
    return classes


def _of_one_size(images: ImageSet, classifier: Classifier) -> ImageSet:
    """Images that share a size, no larger than the model's, keep it. Others take the model's."""
    if images.size is not None or classifier.input_size is None:
        return images
    sizes = {images.read(entry.location).shape[1:] for entry in images.sample(64).entries}
    height, width = next(iter(sizes))
    native = len(sizes) == 1 and height <= classifier.input_size[0] and width <= classifier.input_size[1]
    return replace(images, size=(height, width) if native else classifier.input_size)


def _for_old_head(classifier: Classifier, data: Any, classes: Classes, insist: bool) -> ImageSet | None:
    """The images under the model's own labels; or None if their classes are other ones."""
    try:
        images = _labelled(data, classes)
        check_labels(images, classes, targeted=False)
    except InputError:
        names = _labelled(data, None).class_names
        # Bare numbers out of range may count from the wrong base, and one stranger among the model's names is a slip.
        slip = classes.count_named(names) > classes.count / 2 if names else isinstance(as_source(data), DataSource)
        if insist or slip:
            raise
        return None
    fits = not classes.names and len({entry.label for entry in images.entries}) == classes.count
    return images if knows_labels(classifier, images, classes) or insist or fits else None


def student(model: Any, data: Any, new_head: bool | None) -> tuple[Classifier, Classes, ImageSet]:
    """The classifier to train, the classes that it will predict, and the training images under those labels."""
    if is_from_scratch(model):
        if model not in ARCHITECTURES:
            raise unknown_name("architecture", model, ARCHITECTURES)
        images = _labelled(data, None)
        classes, size = _own_classes(images), images[0][0].shape[1:]
        network = build(model, classes.count)
        options: dict[str, Any] = {"mean": _MEAN, "std": _STD, "class_names": classes.names, "architecture": model}
        return Classifier(network, size=size, **options), classes, images

    (loaded,) = by_label("model", model, load_classifier).values()
    if not isinstance(loaded, nn.Module) or len(members(loaded)) != 1:
        raise InputError("The model to train must be one module, or its name.")
    names = getattr(loaded, "class_names", None)
    classifier = loaded if isinstance(loaded, Classifier) else Classifier(loaded, class_names=names)
    classes = shared_classes({"the model": classifier}, sample_image(data, training=True))
    found = None if new_head else _for_old_head(classifier, data, classes, insist=new_head is not None)
    if found is None:
        found = _labelled(data, None)
        old, classes = classes, _own_classes(found)
        replace_head(classifier.network, old.count, classes.count)
        rank_zero_info(f"The model gets a new head, for the data's {classes.count} classes.")
        classifier.class_names = None if classes.names is None else list(classes.names)
    check_labels(found, classes, targeted=False)
    return classifier, classes, _of_one_size(found, classifier)
