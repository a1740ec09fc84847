"""Bytes, pixels, waiting work and storage are bounded, and work stops when nobody waits for it."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from psyco_numba import warming
from psyco_numba.serve import Limits
from psyco_numba.serve.store import Store


@contextmanager
def posting(client, body, length=None):
    """A connection on which `body` has been sent, with a header that promises `length`."""
    with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
        head = "POST /upscale?model=nearest HTTP/1.1\r\nHost: localhost"
        connection.sendall(f"{head}\r\nContent-Length: {length or len(body)}\r\n\r\n".encode() + body)
        yield connection


def status_on(connection):
    return int(connection.recv(100).split()[1])


def test_too_many_bytes_or_pixels_give_413_and_a_stalled_body_408(serve, jpeg, photo, encode, until):
    client = serve(limits=Limits(max_bytes=50_000, max_pixels=10_000, max_result_pixels=40_000, patience=0.5))
    with posting(client, b"", 50_001) as connection:
        assert status_on(connection) == 413
    with posting(client, b"half", 8) as connection:
        assert status_on(connection) == 408
    answers = [
        client.post("/upscale", content=iter([bytes(30_000)] * 2)),  # chunked, with no length to go by
        client.post("/upscale", content=encode(photo, "JPEG")),
        client.post("/files", content=encode(photo, "JPEG")),
        client.post("/upscale?scale=3", content=jpeg),
        client.post("/upscale?model=nlm", content=jpeg),
        client.post("/merge", files=[("frame", ("a", b""))] * 257),
    ]
    assert [answer.status_code for answer in answers] == [413] * 6
    assert client.post("/upscale?model=nearest", content=jpeg).status_code == 200
    until(lambda: client.service.store.total == 0)


def test_a_full_queue_gives_503_at_once_and_the_rest_are_served(serve, jpeg, gate, until):
    client = serve(limits=Limits(max_waiting=1), threads=1)
    with posting(client, jpeg) as running, posting(client, jpeg) as waiting:
        until(lambda: client.service.jobs.pending == 2)
        answer = client.post("/upscale", content=jpeg)
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        assert client.get("/health").status_code == 200
        assert client.post("/files", content=jpeg).status_code == 201
        gate.set()
        assert (status_on(running), status_on(waiting)) == (200, 200)


def test_a_client_that_leaves_cancels_its_work(serve, jpeg, gate, until):
    client = serve(threads=1)
    with posting(client, jpeg):
        until(lambda: gate.started)
        with posting(client, jpeg), posting(client, jpeg[:99], len(jpeg)):
            until(lambda: (client.service.jobs.admitted, client.service.jobs.pending) == (3, 2))
        until(lambda: client.service.jobs.admitted == 1)
    until(lambda: client.service.jobs.admitted == client.service.store.total == 0)
    assert len(gate.started) == len(gate.stopped) == 1


def test_many_clients_each_get_their_own_result(client, photo, encode, decode):
    def exchange(index):
        crop = photo[index : index + 20, :30]
        answer = client.post("/upscale?model=nearest", content=encode(crop) if index % 10 else b"bad")
        return (decode(answer.content)[::2, ::2] == crop).all() if index % 10 else answer.status_code == 400

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(exchange, range(40)))


def test_storage_is_bounded_and_freed_by_deleting(serve, jpeg):
    client = serve(limits=Limits(max_stored=50_000))
    answers = [client.post("/files", content=jpeg) for _ in range(6)]
    assert [answer.status_code for answer in answers] == [201] * 4 + [503] * 2
    for answer in answers[:4]:
        assert client.delete(f"/files/{answer.json()['id']}").status_code == 204
    assert client.service.store.total == 0
    assert client.post("/upscale?model=nearest&format=bmp", content=jpeg).status_code == 413


def test_uploads_expire(serve, jpeg, until):
    client = serve(limits=Limits(expiry=0.1))
    id = client.post("/files", content=jpeg).json()["id"]
    until(lambda: id not in client.service.store)
    assert client.get(f"/files/{id}").status_code == 404


def test_a_file_is_private_and_outlasts_its_expiry_while_in_use():
    store = Store(Limits(expiry=1e-9))
    with store.create("a") as file:
        file.path.write_bytes(b"pixels")
        file.kept = True
        store.expire()
        assert file.path.exists()
        assert os.name != "posix" or file.path.parents[1].stat().st_mode & 0o077 == 0
    store.expire()
    assert list(file.path.parents[1].iterdir()) == []


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("divisor", "status"), [(1, 200), (0, 503)])
def test_health_answers_once_warming_has_ended(serve, monkeypatch, divisor, status):
    done = threading.Event()
    monkeypatch.setattr(warming, "warm", lambda *_, **__: done.wait(60) / divisor)
    client = serve(warm=True)
    with ThreadPoolExecutor(1) as pool:
        health = pool.submit(client.get, "/health")
        assert client.get("/about").json()["warm"] == 0
        with pytest.raises(TimeoutError):
            health.result(0.2)
        done.set()
        assert health.result().status_code == status
