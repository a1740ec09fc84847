"""A page for people and an HTTP service for programs. They need the `serve` extra."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from psyco_numba.errors import require_extra
from psyco_numba.serve.limits import Limits

if TYPE_CHECKING:
    from fastapi import FastAPI

    from psyco_numba.models import Model

__all__ = ["Limits", "create_app"]

TOKEN_VARIABLE = "PSYCO_TOKEN"


def create_app(
    *,
    token: str | None = None,
    models: Iterable[str | os.PathLike[str] | Model] = (),
    limits: Limits | None = None,
    threads: int | None = None,
    warm: bool = True,
) -> FastAPI:
    """Return the ASGI application. Run it in one process, which uses every core and holds the page's files.

    Parameters
    ----------
    token
        What clients must send as `Authorization: Bearer TOKEN`; by default that in PSYCO_TOKEN. With none,
        only this machine may connect.
    models
        Model files or models to offer, by name, beside the shipped ones.
    limits
        The bounds on bytes, pixels, waiting work and storage.
    threads
        How many cores to use; by default all.
    warm
        Whether to compile every kernel in the background at the start. `/health` waits for that.

    Raises
    ------
    PsycoError
        If the extra is missing; `InputError` if an argument is not usable.
    """
    for module in ("fastapi", "python_multipart", "uvicorn"):
        require_extra(module, "serve", "the server")
    from psyco_numba.serve.application import build
    from psyco_numba.serve.service import Service

    service = Service(models, limits or Limits(), threads, warm)
    return build(service, token or os.environ.get(TOKEN_VARIABLE) or None)
