"""The errors that the library raises on purpose."""

import importlib.util


class PsycoError(Exception):
    """Something went wrong, and the message says what to do next."""


class InputError(PsycoError, ValueError):
    """An image, a model or an option is not usable."""


class UsageError(InputError):
    """The options make no sense, whatever the input."""


class LimitError(InputError):
    """An input, or its result, is larger than a limit allows."""


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Name the command that installs an extra, if `module` is missing."""
    if importlib.util.find_spec(module) is None:
        raise PsycoError(
            f'{purpose} needs the {extra} extra: run `pip install ".[{extra}]"` in the psyco-numba checkout'
        )
