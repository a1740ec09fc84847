"""How a task shares the cores with the others of its batch."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_MEMORY_FOR_EACH_CORE = 512 * 2**20


class Cores:
    """Cores to hand out, each with a share of memory.

    Small files get one each, so that one is decoded while another is computed and a third encoded. A large
    file gets as many as its memory takes, which bounds the memory of the batch.
    """

    def __init__(self, count: int, tasks: int = 1) -> None:
        self.count, self._unfinished = count, tasks
        self._free, self._queue = threading.Semaphore(count), threading.Lock()

    @contextmanager
    def claim(self, memory: float) -> Iterator[int]:
        with self._queue:  # one at a time, so that a large file is not starved by small ones
            share = max(memory / _MEMORY_FOR_EACH_CORE, self.count // max(self._unfinished, 1), 1)
            count = math.ceil(min(share, self.count))
            for _ in range(count):
                self._free.acquire()
        try:
            yield count
        finally:
            self._free.release(count)

    def finish_task(self) -> None:
        self._unfinished -= 1
