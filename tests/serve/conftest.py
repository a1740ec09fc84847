"""Real servers on loopback, in this process so that they share its kernels."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager
from io import BytesIO

import httpx
import numpy as np
import pytest
import uvicorn
from PIL import Image

from psyco_numba.jobs import tasks
from psyco_numba.serve import create_app


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def serving(**settings):
    """A client, with the server's `service` on it."""
    app = create_app(**{"warm": False} | settings)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=5))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=address, timeout=120, trust_env=False, verify=False) as client:
                client.service = app.state.service
                yield client
        finally:
            server.should_exit = True
            thread.join(60)


@pytest.fixture(scope="package")
def client():
    with serving() as client:
        yield client


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(serving(**settings))


@pytest.fixture(scope="session")
def until():
    return wait_until


@pytest.fixture
def gate(monkeypatch):
    """Holds each job half done until `gate.set()`. Counts those that `started`, and those `stopped` there."""
    gate, run = threading.Event(), tasks.run
    gate.started, gate.stopped = [], []

    def held(task, options, progress=None, cores=None):
        gate.started.append(task)
        try:
            wait_until(lambda: progress(0.5) or gate.is_set())
        except BaseException:
            gate.stopped.append(task)
            raise
        return run(task, options, progress, cores)

    monkeypatch.setattr(tasks, "run", held)
    yield gate
    gate.set()


def encoded(pixels, format="PNG", **options):
    Image.fromarray(pixels).save(file := BytesIO(), format, **options)
    return file.getvalue()


@pytest.fixture(scope="session")
def encode():
    return encoded


@pytest.fixture(scope="session")
def decode():
    return lambda data: np.asarray(Image.open(BytesIO(data)))


@pytest.fixture(scope="session")
def jpeg(photo):
    """96x80, with an artist in its EXIF."""
    exif = Image.Exif()
    exif[315] = "NASA"
    return encoded(photo[60:140, 80:176], "JPEG", quality=60, exif=exif)


@pytest.fixture(scope="session")
def burst(photo):
    """Three PNGs of `photo` at half its size, each shifted by a different half pixel."""
    views = (photo[y : y + 240, x : x + 240] for y, x in ((0, 0), (1, 2), (3, 1)))
    return [encoded(np.asarray(Image.fromarray(view).reduce(2))) for view in views]
