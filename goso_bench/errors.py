"""The one exception that bad input raises."""

from collections.abc import Iterable, Sequence
from itertools import islice


class GosoError(ValueError):
    """Bad input. The message names the cause and the fix, and is all that the command line prints."""


def some_of(values: Iterable[object], most: int = 5) -> str:
    """List the first few values, for a message."""
    shown = [str(value) for value in islice(values, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def check_choice(option: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        listed = ", ".join(repr(choice) for choice in choices if choice is not None)
        raise GosoError(f"{option} is {value!r}; it must be one of {listed}.")
