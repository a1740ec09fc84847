"""The errors that the library raises on purpose."""


class PsycoError(Exception):
    """Something went wrong, and the message says what to do next."""


class InputError(PsycoError, ValueError):
    """An image, a model or an option is not usable."""


class UsageError(InputError):
    """The options make no sense, whatever the input."""


class LimitError(InputError):
    """An input, or its result, is larger than a limit allows."""
