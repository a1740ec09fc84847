"""The limit on what a header may claim. Importing this loads no codec."""

from psyco_numba.errors import InputError, LimitError

MAX_PIXELS = 1_000_000_000


def check_pixels(height: int, width: int, limit: int, frames: int = 1) -> None:
    """Refuse a page, or a whole animation, that is empty or has more than `limit` pixels."""
    if min(height, width, frames) < 1:
        raise InputError("its header gives it no pixels")
    if height * width * frames > limit:
        size = f"{width}x{height} pixels" + (f" in each of {frames} frames" if frames > 1 else "")
        raise LimitError(
            f"its header claims {size}, over the limit of {limit:,}: "
            "if that is right, raise --max-pixels (max_pixels=)"
        )
