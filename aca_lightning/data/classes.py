"""Matching a data set's class names to a model's outputs."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from aca_lightning.errors import InputError


@dataclass(frozen=True)
class Classes:
    """A model's outputs: how many, and their names if it has any."""

    count: int
    names: Sequence[str] | None = None

    def name(self, index: int) -> str:
        """The first of a class's synonyms."""
        return self.names[index].split(",")[0] if self.names else str(index)

    def count_named(self, names: Sequence[str]) -> int:
        """How many of these classes are among `names`."""
        return len({index for options in _candidates(names, self) for index in options})


@cache
def imagenet_classes() -> dict[str, str]:
    """WordNet id -> synonyms, in the order of an ImageNet-1k model's outputs."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    return {wnid: info.label_name_to_description(wnid) for wnid in info.label_names()}


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def _candidates(names: Sequence[str], classes: Classes) -> list[set[int]]:
    """The outputs that each name could mean. A whole name outranks a first synonym, and that the others."""
    whole, first, other = (defaultdict[str, set[int]](set) for _ in range(3))
    for index, name in enumerate(classes.names or ()):
        whole[_plain(name)].add(index)
        for rank, synonym in enumerate(name.split(",")):
            (other if rank else first)[_plain(synonym)].add(index)
    if classes.count == 1000:
        for index, wnid in enumerate(imagenet_classes()):
            other[wnid].add(index)
    return [whole[key] or first[key] or other[key] for key in map(_plain, names)]


def class_indices(names: Sequence[str], classes: Classes, *, ordered: bool, base: int = 0) -> list[int]:
    """The model's index for each of a data set's class `names`.

    Names are WordNet ids, the model's own names, or indices. Failing that, a full set of classes keeps its
    order, if that order is the data set's own (`ordered`) or the model has no names to contradict it.
    """
    found = _candidates(names, classes)
    if all(len(options) == 1 for options in found):
        return [min(options) for options in found]
    if not any(found) and all(name.isdecimal() and 0 <= int(name) - base < classes.count for name in names):
        return [int(name) - base for name in names]
    if not any(found) and all(name.isdecimal() for name in names) and len(names) == classes.count and not ordered:
        raise InputError(f"The classes are numbered, but not from {base}. If from 1, pass --label-base 1.")
    in_place = all(index in options for index, options in enumerate(found) if options)
    if len(names) == classes.count and in_place and (ordered or not classes.names):
        return list(range(classes.count))
    name, options = next(pair for pair in zip(names, found, strict=True) if len(pair[1]) != 1)
    problem = f"could mean any of the classes {sorted(options)}" if options else "is not one of the classes"
    example = f", such as {classes.name(0)!r}" if classes.names else ""
    raise InputError(
        f"The class {name!r} {problem} of the model, which has {classes.count}. Name classes by WordNet id "
        f"or by the model's own names{example}, give a label file with --labels, or pass --labels none to "
        "use the images without labels. To teach the model your own classes, run aca finetune --new-head true."
    )
