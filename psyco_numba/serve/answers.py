"""Responses: errors, files, archives and streams of events."""

import errno
import json
import logging
import zipfile
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import PurePosixPath
from typing import Any

from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.types import Receive, Scope, Send

from psyco_numba.errors import InputError, LimitError, PsycoError
from psyco_numba.io.formats.table import by_suffix
from psyco_numba.serve.limits import Refusal
from psyco_numba.serve.store import Stored, with_names

Emit = Callable[[Mapping[str, Any]], Awaitable[None]]

_CHUNK = 2**20
_MEDIA_TYPES = {  # where the format's name is not the subtype
    "avi": "video/x-msvideo",
    "m2ts": "video/mp2t",
    "mkv": "video/matroska",
    "mov": "video/quicktime",
    "mpegts": "video/mp2t",
    "y4m": "video/x-yuv4mpeg",
}
_SERVERS_OWN = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE)
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}, 503: {"Retry-After": "1"}}


def as_refusal(error: Exception, files: Iterable[Stored] = ()) -> Refusal:
    """The status and the words for an error of the library, of memory or of the disk."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, MemoryError):
        return Refusal(503, "the server is out of memory: use a smaller scale, or try again later")
    for cause in (error, error.__cause__, error.__cause__ and error.__cause__.__cause__):
        if isinstance(cause, OSError) and cause.errno in _SERVERS_OWN:
            return Refusal(503, f"the server cannot store it: {cause.strerror}")
    if not isinstance(error, PsycoError):
        logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)
        return Refusal(500, f"the server failed with {type(error).__name__}: its log has the details")
    status = 413 if isinstance(error, LimitError) else 400 if isinstance(error, InputError) else 422
    return Refusal(status, with_names(error, files))


def refusal_response(refusal: Refusal) -> Response:
    return JSONResponse({"detail": str(refusal)}, refusal.status, _HEADERS.get(refusal.status))


def file_response(file: Stored, headers: Mapping[str, str] | None = None) -> Response:
    """The file as an attachment. Starlette percent-encodes any name that is not plain."""
    media_type = "application/octet-stream"
    if format := by_suffix(PurePosixPath(file.name).suffix):
        media_type = _MEDIA_TYPES.get(format.name, f"{'video' if format.video else 'image'}/{format.name}")
    response = FileResponse(file.path, headers=headers, media_type=media_type, filename=file.name)
    response.chunk_size = _CHUNK
    return response


class EventResponse(Response):
    """Lines of JSON that `produce` emits, ending with the refusal if it raises one."""

    media_type = "application/x-ndjson"

    def __init__(self, produce: Callable[[Emit], Awaitable[None]]) -> None:
        self.status_code, self.background, self._produce = 200, None, produce
        self.init_headers({"X-Accel-Buffering": "no"})  # or nginx would hold the lines back

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def emit(event: Mapping[str, Any]) -> None:
            await send(
                {"type": "http.response.body", "body": f"{json.dumps(event)}\n".encode(), "more_body": True}
            )

        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        with suppress(ClientDisconnect):
            try:
                await self._produce(emit)
            except PsycoError as error:
                await emit({"detail": str(error), "status": as_refusal(error).status})
        await send({"type": "http.response.body"})


class _Pipe(list[bytes]):
    """Collects what a ZIP file writes."""

    def write(self, data: bytes) -> int:
        self.append(data)
        return len(data)

    def flush(self) -> None:
        pass


def zipped(files: Sequence[Stored]) -> Iterator[bytes]:
    """A ZIP file of `files`, in pieces. Names that differ only in case, or not at all, get a number."""
    pipe, taken = _Pipe(), set()
    with zipfile.ZipFile(pipe, "w") as archive:  # type: ignore[call-overload]
        for file in files:
            path = PurePosixPath(file.name)
            names = (f"{path.stem} ({n}){path.suffix}" if n > 1 else file.name for n in count(1))
            name = next(each for each in names if each.casefold() not in taken)
            taken.add(name.casefold())
            with (
                file.path.open("rb") as source,
                archive.open(zipfile.ZipInfo.from_file(file.path, name), "w") as entry,
            ):
                while chunk := source.read(_CHUNK):
                    entry.write(chunk)
                    yield from pipe
                    pipe.clear()
    yield from pipe
