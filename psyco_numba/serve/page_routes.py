"""What the page asks for: files that stay a while, views of them and their results, and jobs."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from psyco_numba.io.formats.table import FORMATS
from psyco_numba.models import catalogue, load_model
from psyco_numba.models.catalogue import NEAREST
from psyco_numba.serve.answers import Emit, EventResponse, file_response, zipped
from psyco_numba.serve.bodies import receive_file
from psyco_numba.serve.query import MergeJob, PreviewQuery, Region, Settings, UpscaleJob
from psyco_numba.serve.routes import WHOLE_FILE, Files, Shared, body
from psyco_numba.serve.service import Job, Service, refusing
from psyco_numba.serve.store import Stored

router = APIRouter(tags=["page"], generate_unique_id_function=lambda route: route.name)


def _gives(*media_types: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {each: {} for each in media_types}}}}


@router.get("/about")
async def about(service: Shared) -> dict[str, Any]:
    """The models, the formats that pictures can be saved in, and how far warming has come."""
    service.warming.start()
    return {
        "model": catalogue.DEFAULT,
        "video_model": catalogue.VIDEO_DEFAULT,
        "models": await asyncio.to_thread(_models, service),
        "formats": {name: str(each) for name, each in FORMATS.items() if not (each.video or each.written_as)},
        "max_bytes": service.limits.max_bytes,
        "warm": service.warming.share,
        "compiling": service.warming.compiling,
    }


def _models(service: Service) -> list[dict[str, Any]]:
    purposes = {name: purpose for name, _, purpose in catalogue.describe()}
    return [
        {
            "name": name,
            "purpose": purposes.get(name, "Given to this server when it started"),
            "restores": name != NEAREST and load_model(model).restores,
        }
        for name, model in service.models.items()
    ]


async def _look[Result](
    request: Request, service: Service, file: Stored, look: Callable[[], Result]
) -> Result:
    with service.views.place(), refusing([file]):
        return await service.views.run(request, lambda _: look())


@router.post("/files", status_code=201, openapi_extra=body(WHOLE_FILE))
async def store_file(request: Request, service: Shared, name: str = "") -> dict[str, Any]:
    """Keep the body until it is deleted or expires. Only the id in the answer reaches it."""
    with service.store.create(name) as file:
        with service.uploads.place():
            await receive_file(request, file, service.store, service.limits)
            with refusing([file]):
                facts = await service.uploads.run(request, lambda _: service.previews.describe(file))
        file.kept = True
        return facts


@router.get("/files/{id}", **_gives("application/octet-stream"))
async def download_file(id: str, service: Shared, files: Files) -> Response:
    """An upload or a result."""
    return file_response(files.enter_context(service.store.hold(id)))


@router.delete("/files/{id}", status_code=204)
async def delete_file(id: str, service: Shared) -> None:
    """Delete an upload or a result."""
    with service.store.hold(id) as file:
        file.kept = False
    service.previews.keep_only(service.store)


@router.get("/files/{id}/pixels", **_gives("image/png"))
async def show_file(
    request: Request, id: str, region: Annotated[Region, Query()], service: Shared
) -> Response:
    """A region of a picture's first page, upright and in 8 bits."""
    with service.store.hold(id) as file:
        picture = await _look(request, service, file, lambda: service.previews.pixels(file, region))
    return Response(picture, media_type="image/png")


@router.get("/files/{id}/plan")
async def plan_result(
    request: Request, id: str, query: Annotated[Settings, Query()], service: Shared
) -> dict[str, Any]:
    """The size and format that a picture would have with these options, and the damage found in it."""
    options = await service.options(query)
    with service.store.hold(id) as file:
        return await _look(request, service, file, lambda: service.previews.plan(file, options))


@router.get("/files/{id}/preview", **_gives("image/png", "image/jpeg"))
async def preview_result(
    request: Request, id: str, query: Annotated[PreviewQuery, Query()], service: Shared
) -> Response:
    """A region of a picture's result, in 8 bits. Only that region is computed."""
    options = await service.options(query)
    with service.store.hold(id) as file:
        picture, format = await _look(
            request, service, file, lambda: service.previews.result(file, options, query)
        )
    return Response(picture, media_type=f"image/{format}")


@router.post("/jobs/upscale", **_gives(EventResponse.media_type))
async def upscale_stored(
    request: Request, query: Annotated[UpscaleJob, Query()], service: Shared, files: Files
) -> Response:
    """Upscale a stored file. Lines of JSON give `progress`, then a `result` or an error's `detail`."""
    options, inputs = await service.options(query), _held([query.file, *query.reference], service, files)
    job = service.upscale(inputs[0], inputs[1:], options, query, in_batch=True)
    return _reporting(request, service, job, inputs, options.tag, files)


@router.post("/jobs/merge", **_gives(EventResponse.media_type))
async def merge_stored(
    request: Request, query: Annotated[MergeJob, Query()], service: Shared, files: Files
) -> Response:
    """Merge stored files, and report as /jobs/upscale does."""
    options, inputs = await service.options(query), _held(query.file, service, files)
    return _reporting(request, service, service.merge(inputs, options, query), inputs, "_merged", files)


@router.get("/archive", **_gives("application/zip"))
async def download_archive(file: Annotated[list[str], Query()], service: Shared, files: Files) -> Response:
    """Stored files together."""
    attachment = {"Content-Disposition": 'attachment; filename="psyco.zip"'}
    return StreamingResponse(zipped(_held(file, service, files)), 200, attachment, "application/zip")


def _held(ids: Sequence[str], service: Service, files: ExitStack) -> list[Stored]:
    return [files.enter_context(service.store.hold(id)) for id in ids]


def _reporting(
    request: Request, service: Service, job: Job, inputs: Sequence[Stored], tag: str, files: ExitStack
) -> Response:
    files.enter_context(service.jobs.place())
    output = files.enter_context(service.store.create(""))

    async def produce(emit: Emit) -> None:
        report = await service.make(
            request, job, inputs, output, tag, lambda share: emit({"progress": share})
        )
        output.kept = True
        await emit({"result": {"id": output.id, **report}})

    return EventResponse(produce)
