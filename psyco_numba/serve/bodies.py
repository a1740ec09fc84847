"""Streaming the body of a request into the store."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import ExitStack
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from psyco_numba.serve.limits import Limits, Refusal
from psyco_numba.serve.store import Store, Stored

MOST_PARTS = 256
_LONGEST_HEADER = 8192


def is_multipart(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/")


async def _chunks(request: Request, limits: Limits) -> AsyncIterator[bytes]:
    declared, received, stream = int(request.headers.get("content-length", 0)), 0, request.stream()
    while max(declared, received) <= limits.max_bytes:
        try:
            async with asyncio.timeout(limits.patience):
                chunk = await anext(stream, None)
        except TimeoutError:
            raise Refusal(408, f"nothing more of the body came for {limits.patience:g} seconds") from None
        if chunk is None:
            return
        received += len(chunk)
        if received <= limits.max_bytes:
            yield chunk
    raise Refusal(413, f"the body is over this server's limit of {limits.max_bytes:,} bytes")


async def receive_file(request: Request, file: Stored, store: Store, limits: Limits) -> None:
    """Write the whole body into `file`."""
    with file.path.open("xb") as target:
        async for chunk in _chunks(request, limits):
            store.resize(file, file.size + len(chunk))
            target.write(chunk)


async def receive_parts(
    request: Request, fields: Collection[str], store: Store, limits: Limits, stack: ExitStack
) -> dict[str, list[Stored]]:
    """The files of a multipart body, by field, which last as long as `stack`.

    Starlette's own parser would spool them outside the store's bound, and then they would need copying.
    """
    boundary = parse_options_header(request.headers.get("content-type"))[1].get(b"boundary")
    if not (is_multipart(request) and boundary):
        raise Refusal(415, f"expected multipart/form-data, with files named {' and '.join(fields)}")
    parts = _Parts(fields, store, stack)
    callbacks = {name: getattr(parts, name) for name in dir(parts) if name.startswith("on_")}
    try:
        parser = MultipartParser(boundary, callbacks)  # type: ignore[arg-type]
        async for chunk in _chunks(request, limits):
            parser.write(chunk)
    except FormParserError as error:
        raise Refusal(400, f"the multipart body is malformed: {error}") from error
    if not parts.complete:
        raise Refusal(400, "the multipart body is cut short")
    return parts.files


class _Parts:
    """The callbacks of a multipart parser."""

    _file: Stored
    _target: BinaryIO

    def __init__(self, fields: Collection[str], store: Store, stack: ExitStack) -> None:
        self.files: dict[str, list[Stored]] = {field: [] for field in fields}
        self.complete = False
        self._store, self._stack = store, stack
        self._header = self._value = self._disposition = b""

    def on_header_field(self, data: bytes, start: int, end: int) -> None:
        self._header = (self._header + data[start:end])[:_LONGEST_HEADER]

    def on_header_value(self, data: bytes, start: int, end: int) -> None:
        self._value = (self._value + data[start:end])[:_LONGEST_HEADER]

    def on_header_end(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._disposition = self._value
        self._header = self._value = b""

    def on_headers_finished(self) -> None:
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        field, name = (options.get(key, b"").decode(errors="replace") for key in (b"name", b"filename"))
        if field not in self.files:
            expected = " or ".join(self.files)
            raise Refusal(400, f"a part is named {field!r}: expected {expected}, and options in the query")
        if sum(map(len, self.files.values())) >= MOST_PARTS:
            raise Refusal(413, f"the body has more than {MOST_PARTS} files")
        self._file = self._stack.enter_context(self._store.create(name))
        self._target = self._stack.enter_context(self._file.path.open("xb"))
        self.files[field].append(self._file)

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self._store.resize(self._file, self._file.size + end - start)
        self._target.write(data[start:end])

    def on_part_end(self) -> None:
        self._target.close()

    def on_end(self) -> None:
        self.complete = True
