"""The service for programs: a file in, a file out."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import ExitStack
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import Response

from psyco_numba.serve.answers import file_response
from psyco_numba.serve.bodies import is_multipart, receive_file, receive_parts
from psyco_numba.serve.limits import Refusal
from psyco_numba.serve.query import MergeQuery, Settings
from psyco_numba.serve.service import Service
from psyco_numba.serve.store import Stored

_LONGEST_REPORT = 3000  # nginx takes 4 KB of headers from a server behind it


class Refused(BaseModel):
    detail: str


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _files() -> AsyncIterator[ExitStack]:
    """Holds a request's files until its response has been sent."""
    with ExitStack() as stack:
        yield stack


Shared = Annotated[Service, Depends(_service)]
Files = Annotated[ExitStack, Depends(_files)]

BINARY = {"type": "string", "format": "binary"}
REFUSED: dict[str, Any] = {"model": Refused, "description": "What is wrong, and what to do about it"}
WHOLE_FILE = {"application/octet-stream": {"schema": BINARY}}
_RESULT: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The result, with the input's metadata",
        "content": {"image/*": {"schema": BINARY}, "video/*": {"schema": BINARY}},
        "headers": {
            "Psyco-Report": {
                "description": "JSON: its size, findings, notes, and what each reference or frame gave",
                "schema": {"type": "string"},
            }
        },
    }
}


def body(content: dict[str, Any], **parts: dict[str, Any]) -> dict[str, Any]:
    """The description of a body that a route reads for itself. The first of any `parts` is required."""
    form = {"schema": {"type": "object", "properties": parts, "required": [*parts][:1]}}
    return {
        "requestBody": {
            "required": True,
            "content": content | ({"multipart/form-data": form} if parts else {}),
        }
    }


_SEVERAL = {"type": "array", "items": BINARY}

router = APIRouter(tags=["service"])


@router.get("/health", operation_id="health", openapi_extra={"security": []})
async def health(request: Request, service: Shared) -> dict[str, str]:
    """Answers once the kernels are warm. It needs no token."""
    service.warming.start()
    while service.warming.share < 1 and not await request.is_disconnected():
        await asyncio.sleep(0.1)
    if service.warming.failed:
        raise Refusal(503, "the kernels could not be compiled: see the server's log")
    return {"status": "ok"}


@router.post(
    "/upscale",
    operation_id="upscale",
    response_class=Response,
    responses=_RESULT,
    openapi_extra=body(WHOLE_FILE, file=BINARY, reference=_SEVERAL),
)
async def upscale(
    request: Request, query: Annotated[Settings, Query()], service: Shared, files: Files
) -> Response:
    """Upscale the image or video in the body. To add sharper photographs of the scene, send multipart."""
    options, store = await service.options(query), service.store
    with service.jobs.place(), ExitStack() as inputs:
        if is_multipart(request):
            parts = await receive_parts(request, ("file", "reference"), store, service.limits, inputs)
            if len(parts["file"]) != 1:
                raise Refusal(400, f"expected one part named file, not {len(parts['file'])}")
            file, references = parts["file"][0], parts["reference"]
        else:
            file, references = inputs.enter_context(store.create("image")), []
            await receive_file(request, file, store, service.limits)
        job, output = service.upscale(file, references, options, query), files.enter_context(store.create(""))
        return _answer(output, await service.make(request, job, [file, *references], output, options.tag))


@router.post(
    "/merge",
    operation_id="merge",
    response_class=Response,
    responses=_RESULT,
    openapi_extra=body({}, frame=_SEVERAL),
)
async def merge(
    request: Request, query: Annotated[MergeQuery, Query()], service: Shared, files: Files
) -> Response:
    """Merge several shots of one scene, or the frames of one clip, into one picture."""
    options, store = await service.options(query), service.store
    with service.jobs.place(), ExitStack() as inputs:
        frames = (await receive_parts(request, ("frame",), store, service.limits, inputs))["frame"]
        if not frames:
            raise Refusal(400, "expected parts named frame")
        job, output = service.merge(frames, options, query), files.enter_context(store.create(""))
        return _answer(output, await service.make(request, job, frames, output, "_merged"))


def _answer(output: Stored, report: dict[str, Any]) -> Response:
    """JSON escapes all but printable ASCII, so it is safe in a header. Its lists are cut to fit one."""
    while len(text := json.dumps(report)) > _LONGEST_REPORT:
        longest = max(("coverage", "notes", "findings", "name"), key=lambda key: len(json.dumps(report[key])))
        report |= {longest: report[longest][:-1], "cut": True}
    return file_response(output, {"Psyco-Report": text})
