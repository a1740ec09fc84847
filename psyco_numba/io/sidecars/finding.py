"""Which files beside an image belong to it."""

import glob
import os
from pathlib import Path

AUXILIARY, PROJECTION, RPB, RPC_TEXT = ".aux.xml", ".prj", ".RPB", "_RPC.TXT"
"""The first follows an image's whole name, and the others replace its extension."""

_DERIVED = (".ovr", ".msk")  # GDAL's overviews and mask, which show the old pixels
_OTHERS_BY_NAME = (*_DERIVED, ".xmp", ".xml", ".vat.dbf", ".points")
_OTHERS_BY_STEM = (".xmp", ".tab", ".map", ".aux", ".rrd", ".IMD", ".clr")


def world_suffixes(image: Path) -> list[str]:
    """.tif has .tfw or .tifw, .jpg has .jgw or .jpgw, and any may have .wld. ArcGIS's .tfwx comes last."""
    suffix = image.suffix.lower()
    short = f"{suffix[:2]}{suffix[-1:]}w"
    return [short, f"{suffix}w", ".wld", f"{short}x"] if suffix else [".wld"]


def beside(image: Path, ending: str) -> Path | None:
    """The file with `ending`, in either case, in place of the image's extension."""
    return _existing(os.path.splitext(image)[0], ending)  # noqa: PTH122


def after(image: Path, ending: str) -> Path | None:
    """The file with `ending`, in either case, after the image's whole name."""
    return _existing(str(image), ending)


def _existing(start: str, ending: str) -> Path | None:
    return next(filter(Path.is_file, [Path(start + ending), Path(start + ending.swapcase())]), None)


def sidecars_of(image: Path, *, own: bool = False) -> list[Path]:
    """The files that readers apply to `image`. With `own`, less those that serve another file too."""
    shared = _by_stem(image)
    if own and shared:
        for sibling in image.parent.glob(glob.escape(image.stem) + ".*"):
            if sibling.stem == image.stem and sibling != image and not _is_sidecar(sibling):
                shared = [path for path in shared if path not in _by_stem(sibling)]
    return shared + [path for ending in (AUXILIARY, *_DERIVED) if (path := after(image, ending))]


def _by_stem(image: Path) -> list[Path]:
    endings = (*world_suffixes(image), PROJECTION, RPB, RPC_TEXT)
    return [path for ending in endings if (path := beside(image, ending))]


def _is_sidecar(path: Path) -> bool:
    return path.suffix.lower().endswith(("w", "wx", ".wld", PROJECTION, RPB.lower()))


def others_of(image: Path) -> list[Path]:
    """The sidecars of kinds that are not carried over."""
    named = [after(image, ending) for ending in _OTHERS_BY_NAME]
    return [path for path in (*named, *(beside(image, ending) for ending in _OTHERS_BY_STEM)) if path]
