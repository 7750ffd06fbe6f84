"""The library's error, its warnings, and the checks that many options share."""

import difflib
import inspect
import numbers
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

MEMORY_LIMIT = 2 * 2**30
_PACKAGE = str(Path(__file__).parents[1])


class InputError(ValueError):
    """Bad input. The message names the column or option, and the remedy."""


class BnpeconWarning(UserWarning):
    """Base class of the library's warnings."""


class DataWarning(BnpeconWarning):
    """Rows or terms were dropped, or the data limit what the result can say."""


class ConvergenceWarning(BnpeconWarning):
    """A chain, an iteration or a search did not settle, even after more effort."""


class PredictionWarning(BnpeconWarning):
    """Some points lie where the data say little or nothing."""


def warn(message: str, category: type[BnpeconWarning] = BnpeconWarning) -> None:
    """Warn at the user's line, however deep in the library the cause was found."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(names: Sequence[str], most: int = 10) -> str:
    """The first few names, for a message."""
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def suggest(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = [str(each) for each in known]
    lowered = {each.lower(): each for each in names}
    if nearest := difflib.get_close_matches(str(name).lower(), lowered, n=1):
        return f"Did you mean {lowered[nearest[0]]!r}?"
    choices = listed([repr(each) for each in names], 12)
    return f"Choose from {choices}." if names else "There is none to choose from."


def check_choice(option: str, value: Any, choices: Iterable[Any]) -> None:
    """Refuse a value that is not one of the option's choices."""
    choices = list(choices)
    if not (value is None or isinstance(value, str | numbers.Number)) or value not in choices:
        raise InputError(f"Unknown {option} {value!r}. {suggest(value, choices)}")


def check_count(option: str, value: Any, minimum: int = 0) -> int:
    """The option as an int, if it is a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{option} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)


def check_positive(option: str, value: Any) -> float:
    """The option as a float, if it is positive and finite."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{option} must be a positive number, not {value!r}.")
    return float(value)


def check_memory(elements: float, what: str, remedy: str) -> None:
    """Refuse, before it is allocated, an array of more than 2 GB."""
    if 8 * elements > MEMORY_LIMIT:
        raise InputError(
            f"{what} would take {8 * elements / 2**30:,.1f} GB; "
            f"the limit is {MEMORY_LIMIT // 2**30} GB. {remedy}"
        )
