"""The error that users can act on, and helpers that word it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Something the caller supplied cannot be used. The message names the cause and the fix."""


class ZeroGradientError(InputError):
    """The model is differentiable, but its gradient was zero for every image."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a misspelt `kind` (attack, defence, ...) that offers the nearest names."""
    names = sorted(known)
    close = get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    listing = f" Choose from: {', '.join(names)}." if len(names) <= 30 else ""
    return InputError(f"Unknown {kind} {name!r}.{hint}{listing}")


@contextmanager
def loading(kind: str, name: object) -> Iterator[None]:
    """Turn a library's failure to download or read `name` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The Hub client, timm, diffusers and torch share no narrower base class.
        reason = next(iter(str(error).strip().splitlines()), "")
        raise InputError(
            f"Could not download or read the {kind} {str(name)!r} ({type(error).__name__}: {reason}). "
            "Check the name and the network, run `hf auth login` if it is gated, or give the path of a "
            "complete local copy."
        ) from error
