"""The files beside a map that say where it lies: a world file, a .prj and GDAL's .aux.xml."""

import os
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.io.sidecars.placing import resized_auxiliary, resized_world_file


def sidecars(source: Path, destination: Path, factors: tuple[float, float]) -> dict[Path, bytes]:
    """What to write beside `destination`, whose pixels have grown by `factors`, for those beside `source`."""
    found = {}
    if world := _first_file(source, _world_suffixes(source.suffix)):
        suffix = ".wld" if world.suffix.lower() == ".wld" else _world_suffixes(destination.suffix)[0]
        found[destination.with_suffix(suffix)] = resized_world_file(
            world.read_text("latin-1"), *factors
        ).encode()
        if projection := _first_file(source, [".prj"]):
            found[destination.with_suffix(".prj")] = projection.read_bytes()
        if destination.with_suffix("").resolve() == source.with_suffix("").resolve():
            raise InputError(f"its world file would also serve {destination}: choose another name")
    auxiliary = Path(f"{source}.aux.xml")
    if os.path.isfile(auxiliary):  # noqa: PTH113 - Path.is_file raises if the name has grown too long
        found[Path(f"{destination}.aux.xml")] = resized_auxiliary(auxiliary.read_bytes(), *factors)
    return found


def _world_suffixes(suffix: str) -> list[str]:
    """.tif has .tfw or .tifw, .jpg has .jgw or .jpgw, and any may have .wld."""
    suffix = suffix.lower()
    return [f"{suffix[:2]}{suffix[-1]}w", f"{suffix}w", ".wld"] if suffix else [".wld"]


def _first_file(source: Path, suffixes: list[str]) -> Path | None:
    paths = (source.with_suffix(each) for suffix in suffixes for each in (suffix, suffix.upper()))
    return next((path for path in paths if os.path.isfile(path)), None)  # noqa: PTH113
