"""The .aux.xml file, in which GDAL and ArcGIS keep what an image's format cannot hold."""

import re
from contextlib import suppress
from xml.etree.ElementTree import Element, TreeBuilder, tostring
from xml.parsers import expat

import numpy as np

from psyco_numba.io.sidecars.placing import Regridding, number_text, regridded_rpc_value

# What --strip keeps: the place on the ground, and the meaning of the values.
_ALLOWED = {
    *("SRS", "GeoTransform", "GCPList", "GeodataXform", "PAMRasterBand", "Metadata"),
    *("NoDataValue", "Offset", "Scale", "UnitType", "ColorInterp", "ColorTable", "CategoryNames"),
    "GDALRasterAttributeTable",
}
_ALLOWED_KEYS = re.compile(
    r"AREA_OR_POINT|LAYER_TYPE|(LINE|SAMP|LAT|LONG|HEIGHT)_(OFF|SCALE|NUM_COEFF|DEN_COEFF)|ERR_(BIAS|RAND)"
)
_ESRI_TO_CENTRES = np.diag([1, -1, 1])  # ESRI's rows count down from 0 through negative numbers


def parse(document: bytes) -> Element:
    """Raises `ValueError` if it is not XML.

    Namespaces stay as they were written, since ESRI uses their prefixes inside attributes' values.
    """
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(document, True)
    except (expat.ExpatError, LookupError) as error:
        raise ValueError(f"it is damaged ({error})") from error
    return builder.close()


def nodata_in(root: Element) -> float | None:
    """The no-data value, if the bands that have one agree."""
    with suppress(ValueError):
        (value,) = {float(each.text or "") for each in root.iterfind("PAMRasterBand/NoDataValue")}
        return value
    return None


def holds_classes(root: Element) -> bool:
    """Whether the values name classes, by the word of GDAL or ArcGIS."""
    kinds = [item.text for item in root.iterfind("PAMRasterBand/Metadata/MDI[@key='LAYER_TYPE']")]
    kinds += [table.get("tableType") for table in root.iter("GDALRasterAttributeTable")]
    return "thematic" in kinds or root.find("PAMRasterBand/CategoryNames") is not None


def regridded(
    document: bytes, regridding: Regridding, *, placed: bool, strip: bool
) -> tuple[bytes, list[str]]:
    """The file for the result, and what it had to leave out. Raises `ValueError` if it is damaged.

    `placed` says that a world file or the image's own tags put it on the ground.
    """
    root, lost = parse(document), []
    for transform in root.iter("GeoTransform"):
        rows = np.array((transform.text or "").split(","), float).reshape(2, 3)  # each is origin, x, y
        rows = np.roll(np.roll(rows, -1, axis=1) @ regridding.to_stored, 1, axis=1)
        transform.text = ", ".join(map(number_text, rows.flat))
    to_result = np.linalg.inv(regridding.to_stored)
    for point in root.iter("GCP"):
        x, y, _ = to_result @ (float(point.get("Pixel", "")), float(point.get("Line", "")), 1)
        point.attrib.update(Pixel=number_text(x), Line=number_text(y))
    for domain in root.findall("Metadata"):
        name = domain.get("domain")
        if name == "GEOLOCATION" or (name == "RPC" and regridding.orientation != 1):
            root.remove(domain)
            lost.append(f"{name} metadata")
        for item in domain if name == "RPC" and regridding.orientation == 1 else ():
            if key := re.fullmatch("(LINE|SAMP)_(OFF|SCALE)", item.get("key", "")):
                value = float((item.text or "").strip().partition(" ")[0])  # a unit may follow
                item.text = regridded_rpc_value(key[1], key[2], value, regridding)
    for transform in root.iter("GeodataXform"):
        lost += _regrid_esri(transform, regridding, placed)
    for parent in root.iter():
        parent[:] = [child for child in parent if not _is_statistic(child)]
    if strip:
        _strip(root)
    return tostring(root, encoding="utf-8"), lost


def _is_statistic(element: Element) -> bool:
    return element.tag == "Histograms" or element.get("key", "").startswith("STATISTICS_")


def _regrid_esri(transform: Element, regridding: Regridding, placed: bool) -> list[str]:
    """ArcGIS's warp starts from the map's own ground units, a scan's inches, or else pixels.

    Only pixels change. They are told from inches as GDAL tells them: no row is above zero.
    """
    sources, coefficients = (
        [list(array) for name in names for array in transform.iter(name)]
        for names in (["SourceGCPs"], ["CoeffX", "CoeffY", "InverseCoeffX", "InverseCoeffY"])
    )
    points = [_values(array).reshape(-1, 2) for array in sources]
    if placed or not (sources or coefficients):
        return []
    if any((each[:, 1] > 0.5).any() for each in points):
        if regridding.orientation == 1:
            return []
        transform.clear()
        return ["ESRI transform, which cannot follow a turned scan"]
    to_result = _ESRI_TO_CENTRES @ np.linalg.inv(regridding.to_stored) @ _ESRI_TO_CENTRES
    for array, each in zip(sources, points, strict=True):  # GDAL counts these from the corner
        _set_values(array, each @ to_result[:2, :2].T + to_result[:2, 2])
    if len(coefficients) in (2, 4) and all(len(array) == 3 for array in coefficients):
        rows = np.roll([_values(array) for array in coefficients], -1, axis=1)  # now x, y, 1
        to_stored = _ESRI_TO_CENTRES @ regridding.centres_to_stored @ _ESRI_TO_CENTRES
        rows[:2] = rows[:2] @ to_stored
        if len(rows) == 4:
            rows[2:] = (np.linalg.inv(to_stored) @ np.vstack([rows[2:], (0, 0, 1)]))[:2]
        for array, row in zip(coefficients, np.roll(rows, 1, axis=1), strict=True):
            _set_values(array, row)
    elif any(coefficients):
        for parent in transform.iter():
            parent[:] = [child for child in parent if not child.tag.endswith(("CoeffX", "CoeffY"))]
        return ["ESRI polynomial, though its control points are kept"]
    return []


def _values(array: list[Element]) -> np.ndarray:
    return np.array([item.text or "" for item in array], float)


def _set_values(array: list[Element], values: np.ndarray) -> None:
    for item, value in zip(array, values.flat, strict=True):
        item.text = number_text(value)


def _strip(root: Element) -> None:
    for parent in (root, *root.iterfind("PAMRasterBand")):
        for domain in parent.iterfind("Metadata"):
            domain[:] = [
                item
                for item in domain
                if item.tag == "GeodataXform" or _ALLOWED_KEYS.fullmatch(item.get("key", ""))
            ]
            domain.text = None
        parent[:] = [
            child for child in parent if child.tag in _ALLOWED and (child.tag != "Metadata" or len(child))
        ]
    for point in root.iter("GCP"):
        point.attrib.pop("Info", None)
