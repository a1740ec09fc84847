"""What a server takes on. Importing this loads neither FastAPI nor NumPy."""

from dataclasses import dataclass, fields

from psyco_numba.errors import InputError, PsycoError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The bounds on one request, and on all of them together."""

    max_bytes: int = 1_000_000_000
    """Of the body of a request."""
    max_pixels: int = 250_000_000
    """Of an input: a page, a frame or a whole animation."""
    max_result_pixels: int = 1_000_000_000
    """Of a result, over all its pages."""
    max_waiting: int = 64
    """How many jobs may be arriving or waiting, beyond those that are running."""
    max_stored: int = 8_000_000_000
    """The bytes of all uploads and results on disk."""
    expiry: float = 3600
    """The seconds for which an unused file of the page is kept."""
    patience: float = 30
    """The seconds for which a client may pause while it sends a body."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, may_be_zero = getattr(self, field.name), field.name == "max_waiting"
            if not isinstance(value, int | float) or not (value > 0 or (value == 0 and may_be_zero)):
                raise InputError(f"{field.name} is {value!r}: expected a number above 0")


class Refusal(PsycoError):
    """A request is turned down, with this HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
