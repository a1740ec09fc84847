"""`psyco serve` under load beside the batch command, and how soon its page's preview follows a setting."""

import json
import signal
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from io import BytesIO
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from PIL import Image

from bench import images, report
from bench.timing import PSYCO, THREADS, run_command

CLIENTS, ROUNDS = 32, 4
VIEW = 1280, 800


class Server(NamedTuple):
    port: int
    pid: int

    def ask(self, method: str, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=900)) as connection:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read()

    def megabytes(self) -> float:
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.pid)])) * 1024 / 1e6


@contextmanager
def _serving() -> Iterator[Server]:
    command = [*PSYCO, "serve", "--port", "0", "-j", str(THREADS)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            server = Server(urlsplit(process.stdout.readline()).port, process.pid)
            assert server.ask("GET", "/health")[0] == 200
            yield server
        finally:
            process.send_signal(signal.SIGTERM)


def _jpeg(pixels: object) -> bytes:
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def _requests(photos: list[bytes]) -> Iterator[tuple[str, bytes, bool]]:
    """Each photograph, and after every ninth a bad request."""
    bad = cycle(
        [
            ("scale=2", photos[0][: len(photos[0]) // 2]),
            ("scale=2", b"This is not a picture."),
            ("scale=10000", photos[0]),
            ("model=none", photos[0]),
        ]
    )
    for index, photo in enumerate(photos, 1):
        yield "scale=2", photo, True
        if index % 9 == 0:
            yield *next(bad), False


def _load(server: Server, count: int) -> Iterator[Sequence[object]]:
    photos = list(islice(cycle(map(_jpeg, images.test_set("Kodak").values())), count))
    with tempfile.TemporaryDirectory() as name:
        for index in range(count * ROUNDS):
            Path(name, f"{index:04}.jpg").write_bytes(photos[index % count])
        batch = run_command([*PSYCO, "upscale", name, "-o", f"{name}/out", "-j", THREADS])
        results = {
            photo: Path(name, f"out/{index:04}.jpg").read_bytes() for index, photo in enumerate(photos)
        }
    theirs = count * ROUNDS / batch.seconds
    yield "`psyco upscale`, images a second", f"{theirs:.1f}", ""

    def post(request: tuple[str, bytes, bool]) -> int:
        query, body, good = request
        status, answer = server.ask("POST", f"/upscale?{query}", body)
        assert answer == results[body] if good else status >= 400, (status, answer[:200])
        return status

    statuses, memory, start = Counter(), [], time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        for done, status in enumerate(clients.map(post, _requests(photos * ROUNDS))):
            statuses[status] += 1
            if done % (count // 4) == 0:
                memory.append(server.megabytes())
    ours = statuses[200] / (time.perf_counter() - start)
    yield "The service", f"{ours:.1f} ({ours / theirs:.0%})", f"80%: {report.verdict(ours >= 0.8 * theirs)}"
    answers = ", ".join(f"{number} x {status}" for status, number in sorted(statuses.items()))
    yield "Its answers", answers, f"No 5xx: {report.verdict(max(statuses) < 500)}"
    early, late = (
        statistics.median(memory[len(memory) * part // 4 :][: len(memory) // 4]) for part in (1, 3)
    )
    flat = f"Within 5%: {report.verdict(late < 1.05 * early)}"
    yield "Its memory in the second quarter, and the last", f"{early:.0f} MB, {late:.0f} MB", flat


def _previews(server: Server) -> Iterator[Sequence[object]]:
    photo, start = _jpeg(images.mosaic(4000, 6000)), time.perf_counter()
    file = "/files/" + json.loads(server.ask("POST", "/files", photo)[1])["id"]
    region = f"left=2048&top=1024&right={2048 + VIEW[0]}&bottom={1024 + VIEW[1]}"
    changes = (
        "scale=2",
        "scale=2&denoise=8",
        "scale=2&sharpen=1",
        "scale=3",
        "scale=4",
        "scale=1.5",
        "scale=1",
    )
    for index, query in enumerate([*changes, "scale=2&model=photo-fast"]):
        assert server.ask("GET", f"{file}/plan?{query}")[0] == 200
        picture = server.ask("GET", f"{file}/preview?{query}&{region}")[1]
        seconds = time.perf_counter() - start
        assert Image.open(BytesIO(picture)).size == VIEW
        verdict = f"0.5 s: {report.verdict(seconds <= 0.5)}" if index else ""
        yield (
            f"`{query}`" if index else "Sending, decoding, measuring and the first view",
            f"{seconds:.2f} s",
            verdict,
        )
        start = time.perf_counter()


def main() -> None:
    count = 250 if report.wants_full("send 1,000 photographs") else 27
    with _serving() as server:
        report.heading(
            "The service under load",
            f"{CLIENTS} clients send {count * ROUNDS} of Kodak's 768x512 JPEGs for x2 with `photo`, "
            f"and one request in ten is bad. The clients share the server's {report.machine()}.",
        )
        report.table(["", "Measured", "Target"], _load(server, count))
        report.heading(
            "The page's preview", f"A view of {VIEW[0]}x{VIEW[1]} into the result of a 24-megapixel JPEG."
        )
        report.table(["Change", "Time", "Target"], _previews(server))


if __name__ == "__main__":
    main()
