"""The ASGI application: its routes, its page, and its answers to what goes wrong."""

import mimetypes
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.staticfiles import StaticFiles

from psyco_numba.errors import PsycoError
from psyco_numba.serve import page_routes, routes
from psyco_numba.serve.answers import as_refusal, refusal_response
from psyco_numba.serve.guard import Guard, check_token
from psyco_numba.serve.limits import Refusal
from psyco_numba.serve.service import Service

_PAGE = Path(__file__).with_name("page")


def build(service: Service, token: str | None) -> FastAPI:
    check_token(token)
    app = FastAPI(
        title="psyco",
        summary="Faithful upscaling of images and video",
        version=version("psyco-numba"),
        lifespan=service.lifespan,
        docs_url=None,  # these two load their scripts from elsewhere
        redoc_url=None,
        responses={"4XX": routes.REFUSED, 503: routes.REFUSED},
    )
    app.state.service = service
    app.include_router(routes.router)
    app.include_router(page_routes.router)
    mimetypes.add_type("text/javascript", ".js")  # Windows may say text/plain, which a browser will not run
    app.mount("/page", StaticFiles(directory=_PAGE))
    app.add_api_route("/", _page, methods=["GET", "HEAD"], include_in_schema=False)
    for kind in (PsycoError, MemoryError, OSError, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _refuse)
    app.add_middleware(Guard, token=token)
    if token:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{"token": []}]
    return app


async def _page() -> Response:
    return FileResponse(_PAGE / "index.html")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, ClientDisconnect):
        error = Refusal(400, "the client left")
    elif isinstance(error, RequestValidationError):
        error = Refusal(400, "; ".join(map(_complaint, error.errors())))
    return refusal_response(as_refusal(error))


def _complaint(error: dict) -> str:
    name = error["loc"][1]
    if error["type"] == "extra_forbidden":
        return f"there is no option {name!r}: /openapi.json lists them"
    if error["type"] == "missing":
        return f"{name} is missing"
    return f"{name} is {error['input']!r}: {error['msg'].replace('Input should be', 'expected')}"
