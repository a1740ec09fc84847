"""The files beside a map that say where it lies: a world file and its coordinate system."""

from pathlib import Path

from psyco_numba.io.geo import resized_world_file


def sidecars(source: Path, destination: Path, factors: tuple[float, float]) -> dict[Path, bytes]:
    """What to write beside `destination`, whose pixels have grown by `factors`, for those beside `source`."""
    world = _first_file(source, _world_suffixes(source.suffix))
    if world is None:
        return {}
    text = resized_world_file(world.read_text("latin-1"), *factors)
    suffix = ".wld" if world.suffix.lower() == ".wld" else _world_suffixes(destination.suffix)[0]
    found = {destination.with_suffix(suffix): text.encode()}
    if projection := _first_file(source, [".prj"]):
        found[destination.with_suffix(".prj")] = projection.read_bytes()
    return found


def _world_suffixes(suffix: str) -> list[str]:
    """.tif has .tfw or .tifw, .jpg has .jgw or .jpgw, and any may have .wld."""
    suffix = suffix.lower()
    return [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld"] if suffix else [".wld"]


def _first_file(source: Path, suffixes: list[str]) -> Path | None:
    paths = (source.with_suffix(each) for suffix in suffixes for each in (suffix, suffix.upper()))
    return next((path for path in paths if path.is_file()), None)
