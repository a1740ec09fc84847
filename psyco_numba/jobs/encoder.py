"""Handing a result to a codec a piece at a time.

Codec libraries want to pull their data from an iterator. So the codec runs on a thread of its own, in
turn with the job: the job keeps the loop, the progress and Ctrl-C, and only one piece exists at a time.
"""

import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, Self

_END, _ABANDON = object(), object()


class _Abandoned(BaseException):
    """Unwinds a codec whose job has failed."""


class Encoder:
    """A context in which `write` feeds `encode`, and raises what that raises.

    Entering waits until `encode` asks for its first piece, so that its refusals come before any computing.
    """

    def __init__(self, encode: Callable[[Iterator[Any]], None]) -> None:
        self._pieces: SimpleQueue[Any] = SimpleQueue()
        self._turns: SimpleQueue[None] = SimpleQueue()
        self._error: BaseException | None = None
        self._finished = False
        self._thread = threading.Thread(target=self._run, args=(encode,), name="psyco-encoder", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        try:
            self._wait()
        except BaseException:
            self._stop(_ABANDON)
            raise
        return self

    def write(self, piece: Any) -> None:
        if self._finished:
            raise RuntimeError("the codec finished before it had the whole result")
        self._pieces.put(piece)
        self._wait()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._stop(_ABANDON if failure else _END)
        if self._error and not failure:
            raise self._error

    def _wait(self) -> None:
        self._turns.get()
        if self._error:
            raise self._error

    def _stop(self, reason: object) -> None:
        self._pieces.put(reason)
        self._thread.join()

    def _run(self, encode: Callable[[Iterator[Any]], None]) -> None:
        try:
            encode(self._taken())
        except BaseException as error:  # raised again in the job's thread
            self._error = error
        self._finished = True
        self._turns.put(None)

    def _taken(self) -> Iterator[Any]:
        while True:
            self._turns.put(None)
            piece = self._pieces.get()
            if piece is _END:
                return
            if piece is _ABANDON:
                raise _Abandoned
            yield piece
            del piece
