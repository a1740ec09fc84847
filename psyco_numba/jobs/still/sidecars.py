"""Carrying over the files beside a map: world files, a .prj, RPCs and the .aux.xml."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from psyco_numba.errors import InputError
from psyco_numba.io.document import Document, Page
from psyco_numba.io.formats.codecs import read_document
from psyco_numba.io.metadata import geo
from psyco_numba.io.samples import storable
from psyco_numba.io.sidecars import finding
from psyco_numba.io.sidecars.placing import Regridding, regridded_rpc_file, regridded_world_file
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.sources import Source
from psyco_numba.models.catalogue import NEAREST


def read_with_sidecars(source: Source, options: FileOptions) -> Document:
    """The source's pages. The numbers of a paletted map may be classes, so they are kept as numbers."""
    keep_palettes = options.model == NEAREST or bool(source.path and finding.sidecars_of(source.path))
    return described(read_document(source.file, options.max_pixels, keep_palettes=keep_palettes), source.path)


def described(document: Document, source: Path | None) -> Document:
    """The document with what its .aux.xml says of its values: that one is no-data, or all are classes."""
    if path := source and finding.after(source, finding.AUXILIARY):
        from psyco_numba.io.sidecars import auxiliary

        with suppress(ValueError, OSError):  # `carried` says so
            root, (page, *others) = auxiliary.parse(path.read_bytes()), document.pages
            nodata = auxiliary.nodata_in(root)
            if nodata is not None and math.isfinite(nodata):
                page = replace(page, nodata=storable(nodata, page.dtype))
            page = replace(page, labels=page.labels or auxiliary.holds_classes(root))
            return replace(document, pages=[page, *others])
    return document


def carried(
    source: Path, destination: Path | None, page: Page, regridding: Regridding, *, strip: bool
) -> tuple[dict[Path, bytes], list[str]]:
    """What to write beside `destination` for the files beside `source`, and a note on each left out."""
    if destination is None:
        paths = [*finding.sidecars_of(source), *finding.others_of(source)]
        return {}, [f"{path.name} is left out: a stream has no sidecars" for path in dict.fromkeys(paths)]
    notes = [f"{path.name} is left out: it describes the original" for path in finding.others_of(source)]
    sidecars: dict[Path, bytes] = {}
    worlds = _world_files(source, destination)
    others = {
        path: destination.with_name(destination.stem + ending)
        for ending in (finding.PROJECTION, finding.RPB, finding.RPC_TEXT)
        if (path := finding.beside(source, ending))
    }
    if destination.with_suffix("").resolve() == source.with_suffix("").resolve():
        if worlds or any(path.suffix.lower() != finding.PROJECTION for path in others):
            raise InputError(f"its world file or RPCs would also serve {destination}: choose another name")
        others = {}
    if auxiliary_path := finding.after(source, finding.AUXILIARY):
        others[auxiliary_path] = Path(f"{destination}{finding.AUXILIARY}")
    for path, target in (worlds | others).items():
        data = path.read_bytes()
        try:
            if path in worlds:
                data = regridded_world_file(data, regridding)
            elif path == auxiliary_path:
                from psyco_numba.io.sidecars import auxiliary

                placed = any(each.suffix[-1] not in "xX" for each in worlds) or bool(
                    geo.PLACING & page.metadata.tiff_tags.keys()
                )
                data, lost = auxiliary.regridded(data, regridding, placed=placed, strip=strip)
                notes += [f"{target.name} leaves out the {item}" for item in lost]
            elif target.suffix != finding.PROJECTION:
                data = regridded_rpc_file(data, regridding)
            sidecars[target] = data
        except ValueError as error:
            notes.append(f"{path.name} is left out: {error}")
    return sidecars, notes


def _world_files(source: Path, destination: Path) -> dict[Path, Path]:
    """The one that readers take, and ArcGIS's approximation of a warp, with their new names."""
    found: dict[str, Path] = {}
    wanted = finding.world_suffixes(destination)
    for suffix in finding.world_suffixes(source):
        if path := finding.beside(source, suffix):
            kind = wanted[-1] if suffix.endswith("x") else wanted[0]
            found.setdefault(kind, path)
    return {
        path: destination.with_suffix(".wld" if path.suffix.lower() == ".wld" else suffix)
        for suffix, path in found.items()
    }
