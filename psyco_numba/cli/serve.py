"""`psyco serve`."""

import os
import signal
import socket
from pathlib import Path
from typing import Annotated

from typer import Option

from psyco_numba.cli.console import announce_compiling, fail, note
from psyco_numba.cli.options import Threads
from psyco_numba.serve import TOKEN_VARIABLE, Limits, create_app


def serve(
    host: Annotated[
        str,
        Option("--host", metavar="HOST", help="The address to listen on. Any but loopback needs a token."),
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The port; 0 takes a free one.")] = 8000,
    token: Annotated[
        str | None,
        Option(
            "--token",
            metavar="TOKEN",
            envvar=TOKEN_VARIABLE,
            help="What clients must present. Prefer the variable: other users can read a command line.",
        ),
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option("--model", "-m", metavar="FILE", help="A model file to offer under its name. Repeatable."),
    ] = None,
    max_bytes: Annotated[
        int, Option(metavar="N", min=1, help="Refuse a request with a larger body.")
    ] = Limits.max_bytes,
    max_pixels: Annotated[
        int, Option(metavar="N", min=1, help="Refuse an input that claims more pixels.")
    ] = Limits.max_pixels,
    max_result_pixels: Annotated[
        int, Option(metavar="N", min=1, help="Refuse to make a larger result.")
    ] = Limits.max_result_pixels,
    max_waiting: Annotated[
        int, Option(metavar="N", min=0, help="Refuse a job when this many are waiting.")
    ] = Limits.max_waiting,
    max_stored: Annotated[
        int, Option(metavar="N", min=1, help="Hold at most this many bytes of uploads and results.")
    ] = Limits.max_stored,
    threads: Threads = None,
    warm: Annotated[
        bool, Option(help="Compile every kernel at the start, not when it is first needed.")
    ] = True,
) -> None:
    """Serve a page for people and an HTTP service for programs.

    Prints its address. Ctrl-C or SIGTERM finishes the requests under way, and then stops.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # idle threads would spin on other requests' cores
    limits = Limits(
        max_bytes=max_bytes,
        max_pixels=max_pixels,
        max_result_pixels=max_result_pixels,
        max_waiting=max_waiting,
        max_stored=max_stored,
    )
    app = create_app(token=token, models=model or (), limits=limits, threads=threads, warm=warm)
    import uvicorn

    from psyco_numba.serve.guard import is_loopback

    if not (token or is_loopback(host)):
        fail(f"other machines could reach {host!r}, so it needs a token: set {TOKEN_VARIABLE} or --token", 2)
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        fail(f"cannot listen: {error.strerror or error}: choose another --host or --port")
    # Connections inherit this. asyncio would not set it for them, and each small answer would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none", server_header=False))
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises the signal again once it has stopped
        signal.signal(number, server.handle_exit)
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, server.handle_exit)  # closing the terminal must delete the uploads too
    print(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/", flush=True)
    note("psyco: open that address in a browser; Ctrl-C stops the server")
    announce_compiling()
    server.run([listener])
