"""Keeping a map in its place on the ground as its pixels shrink: GeoTIFF tags."""

import re

import numpy as np

from psyco_numba.io.metadata.tags import ASCII, DOUBLE, Directory, Tag

_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _RPC = 33550, 33922, 34264, 50844
_KEYS, _GDAL_METADATA, NODATA = 34735, 42112, 42113
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2

PLACING = frozenset({_PIXEL_SCALE, _TIEPOINTS, _TRANSFORMATION, _RPC})
TAGS = PLACING | {_KEYS, 34736, 34737, _GDAL_METADATA, NODATA}

_MEANINGFUL_ITEM = (
    rb'<Item name="(?:SCALE|OFFSET|UNITTYPE|COLORINTERP|NODATA_VALUES|AREA_OR_POINT'
    rb'|DESCRIPTION(?=" sample="\d+" role="description"))"(?: sample="\d+")?(?: role="\w+")?>[^<]*</Item>'
)


def resized(tags: Directory, down: float, across: float) -> Directory:
    """The tags of the same ground once the pixels have grown by these factors."""
    factors = np.array([across, down])
    # Old raster coordinates are new ones / factors + shift. They count from the corner of the first
    # pixel, or from its centre if pixels are points.
    centre_shift = 0.5 / factors - 0.5
    shift = centre_shift if _pixel_is_point(tags) else np.zeros(2)
    values = {code: tags[code].values.astype(float) for code in PLACING & tags.keys()}
    if _TIEPOINTS in values:
        points = values[_TIEPOINTS].reshape(-1, 6)
        if _PIXEL_SCALE in values and len(points) == 1:  # many readers take this one to be at (0, 0)
            points[0, 3:5] += shift * values[_PIXEL_SCALE][:2] * (1, -1)
            points[0, :2] *= factors
        else:
            points[:, :2] = (points[:, :2] - shift) * factors
    if _PIXEL_SCALE in values:
        values[_PIXEL_SCALE][:2] /= factors
    if _TRANSFORMATION in values:
        matrix = values[_TRANSFORMATION].reshape(4, 4)
        matrix[:, 3] += matrix[:, :2] @ shift
        matrix[:, :2] /= factors
    if _RPC in values:  # line, then sample, always from the centre
        values[_RPC][2:4] = (values[_RPC][2:4] - centre_shift[::-1]) * factors[::-1]
        values[_RPC][7:9] *= factors[::-1]
    changed = {code: Tag.of(DOUBLE, array) for code, array in values.items()}
    if _GDAL_METADATA in tags:
        stale = rb'\s{0,8}<Item name="(?:STATISTICS_\w+|OVERVIEW_RESAMPLING|LAYOUT)"[^<]*</Item>'
        changed[_GDAL_METADATA] = Tag.of(ASCII, re.sub(stale, b"", tags[_GDAL_METADATA].text))
    return tags | changed


def is_sound(tags: Directory) -> bool:
    """Whether the tags that place a map have as many numbers as they should."""
    counts = {_PIXEL_SCALE: (2, 3), _TRANSFORMATION: (16,), _RPC: (92,), _TIEPOINTS: range(6, 2**32, 6)}
    return all(len(tags[code].values) in counts[code] for code in PLACING & tags.keys())


def stripped(tags: Directory) -> Directory:
    """The georeferencing, with only those of GDAL's items that give a band's values their meaning."""
    kept = {code: tags[code] for code in TAGS & tags.keys() - {_GDAL_METADATA}}
    if _GDAL_METADATA in tags and (items := re.findall(_MEANINGFUL_ITEM, tags[_GDAL_METADATA].text)):
        kept[_GDAL_METADATA] = Tag.of(ASCII, b"<GDALMetadata>%b</GDALMetadata>" % b"".join(items))
    return kept


def _pixel_is_point(tags: Directory) -> bool:
    keys = tags[_KEYS].values.tolist() if _KEYS in tags else []
    return (_RASTER_TYPE, _PIXEL_IS_POINT) in zip(keys[4::4], keys[7::4], strict=False)
