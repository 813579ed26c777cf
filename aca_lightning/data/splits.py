"""Which split to use when the user names none."""

from collections.abc import Collection

from aca_lightning.errors import InputError, unknown_name

_TRAINING = ("train", "training")
_HELD_OUT = ("validation", "val", "valid", "test", "testing")


def are_splits(names: Collection[str]) -> bool:
    """Whether folders of these names divide a data set. One "train" among others is a class."""
    count = sum(name.casefold() in _TRAINING + _HELD_OUT for name in names)
    return count > 1 or count == len(names) == 1


def choose_split(source: str, splits: Collection[str], wanted: str | None, training: bool) -> str:
    if wanted is not None:
        if wanted not in splits:
            raise unknown_name("split", wanted, splits)
        return wanted
    usual = [name for kind in (_TRAINING if training else _HELD_OUT) for name in splits if name.casefold() == kind]
    if not usual and (len(splits) > 1 or (training and are_splits(splits))):
        raise InputError(f"{source} has the splits {', '.join(splits)}. Choose one with --split.")
    return next(iter(usual or splits))
