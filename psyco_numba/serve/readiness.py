"""Warming the kernels behind a server that is already answering."""

import threading
from collections.abc import Sequence
from contextlib import suppress

from numba.core import event

from psyco_numba import warming
from psyco_numba.models import Model
from psyco_numba.serve.workers import Stopped


class Warming(event.Listener):
    """The compiling of every kernel, on a thread of its own."""

    def __init__(self, models: Sequence[Model], threads: int | None, wanted: bool) -> None:
        self.share, self.compiling, self.failed = float(not wanted), False, False
        self._stopping, self._started = False, not wanted
        self._thread = threading.Thread(
            target=self._run, args=(models, threads), name="psyco-warm", daemon=True
        )

    def start(self) -> None:
        if not self._started:
            self._started = True
            self._thread.start()

    def _run(self, models: Sequence[Model], threads: int | None) -> None:
        try:
            with suppress(Stopped), event.install_listener("numba:compile", self):
                warming.warm(models, threads=threads, progress=self._advance)
        except Exception:
            self.failed = True
            raise
        finally:
            self.share = 1

    def _advance(self, share: float) -> None:
        if self._stopping:
            raise Stopped
        self.share = share

    def on_start(self, _: event.Event) -> None:
        self.compiling = True

    def on_end(self, _: event.Event) -> None:
        pass

    def stop(self) -> None:
        """Waits for the step under way: LLVM must not be at work as the process ends."""
        self._stopping = True
        if self._thread.is_alive():
            self._thread.join()
