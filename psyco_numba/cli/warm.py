"""`psyco warm`."""

from psyco_numba.cli.console import announce_compiling, fail, note, progress


def warm() -> None:
    """Compile every kernel now, so that no later run waits."""
    from psyco_numba import warming
    from psyco_numba.runtime.cache import cache_folder

    if cache_folder() is None:
        fail("kernels have no private folder: set NUMBA_CACHE_DIR to one that only you can write to")
    announce_compiling()
    with progress() as bar:
        task = bar.add_task("Warming", total=1)
        warming.warm(progress=lambda share: bar.update(task, completed=share))
    note(f"psyco: the kernels are ready in {cache_folder()}")
