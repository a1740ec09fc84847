"""World files and GDAL's .aux.xml."""

from xml.etree import ElementTree

import numpy as np

from psyco_numba.errors import InputError


def resized_world_file(text: str, down: float, across: float) -> str:
    """A world file, whose six lines place the first pixel's centre, for pixels grown by these factors."""
    try:
        steps_and_origin = np.array(text.replace(",", ".").split(), float).reshape(3, 2)
    except ValueError as error:
        raise InputError("its world file does not hold six numbers") from error
    factors = np.array([across, down])
    steps_and_origin[2] += (0.5 / factors - 0.5) @ steps_and_origin[:2]
    steps_and_origin[:2] /= factors[:, None]
    return "".join(f"{np.format_float_positional(value, trim='0')}\n" for value in steps_and_origin.flat)


def resized_auxiliary(document: bytes, down: float, across: float) -> bytes:
    """GDAL's .aux.xml for pixels grown by these factors, without the statistics of the old ones."""
    try:
        root = ElementTree.fromstring(document)
        for transform in root.iter("GeoTransform"):
            rows = np.array((transform.text or "").split(","), float).reshape(2, 3) / (1, across, down)
            transform.text = ", ".join(map(repr, rows.ravel().tolist()))
        for point in root.iter("GCP"):
            for key, factor in (("Pixel", across), ("Line", down)):
                point.set(key, repr(float(point.get(key, "")) * factor))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"its .aux.xml file is damaged ({error})") from error
    for parent in root.iter():
        parent[:] = [
            child
            for child in parent
            if child.tag != "Histograms" and not child.get("key", "").startswith("STATISTICS_")
        ]
    return ElementTree.tostring(root)
