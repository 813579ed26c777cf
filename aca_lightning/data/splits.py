"""Which split to use when the user names none."""

from collections.abc import Collection

from aca_lightning.errors import InputError, unknown_name

_HELD_OUT = ("validation", "val", "valid", "test")
SPLITS = {"train", *_HELD_OUT}


def choose_split(source: str, splits: Collection[str], wanted: str | None, training: bool) -> str:
    if wanted is not None:
        if wanted not in splits:
            raise unknown_name("split", wanted, splits)
        return wanted
    usual = [name for name in (("train",) if training else _HELD_OUT) if name in splits]
    if not usual and (len(splits) > 1 or (training and set(splits) <= SPLITS)):
        raise InputError(f"{source} has the splits {', '.join(splits)}. Choose one with --split.")
    return next(iter(usual or splits))
