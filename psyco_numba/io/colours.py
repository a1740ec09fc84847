"""Keeping a picture's colours where a format has no way to say what its values mean."""

import struct
from dataclasses import replace

import numpy as np

from psyco_numba.io.document import Colour, Page
from psyco_numba.io.metadata.record import Metadata

SRGB, HDR_TRANSFERS = (1, 13), (16, 18)
"""Code points of H.273: primaries with a transfer function, and the transfer functions PQ and HLG."""

_UNSPECIFIED = 2
_D65 = (0.3127, 0.3290)
_WHITE_AND_PRIMARIES = {
    1: (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060),
    5: (*_D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
    12: (*_D65, 0.680, 0.320, 0.265, 0.690, 0.150, 0.060),
}
_GAMMAS = {4: 2.2, 5: 2.8, 8: 1.0, 17: 2.6}
_SHOWN_AS_SRGB = (1, 2, 6, 13, 14, 15)  # in a still, browsers take video's curves for sRGB's
_CREATED = slice(24, 36)
_LEVELS = 1024


def code_points(primaries: int, transfer: int) -> tuple[int, int] | None:
    """Code points that say more than a reader would assume without them."""
    known = (
        SRGB[0] if primaries == _UNSPECIFIED else primaries % 256,
        SRGB[1] if transfer == _UNSPECIFIED else transfer % 256,
    )
    return None if known == SRGB else known


def profile_of(metadata: Metadata, *, grey: bool) -> bytes:
    """The ICC profile, or one made from code points or PNG's gamma and chromaticities. Empty for sRGB."""
    chunks, usual = dict(metadata.png_colour), _WHITE_AND_PRIMARIES[1]
    if metadata.icc:
        return metadata.icc
    if metadata.cicp:
        primaries, transfer = metadata.cicp
        if transfer not in (*_GAMMAS, *_SHOWN_AS_SRGB):
            return b""
        points, gamma = np.array(_WHITE_AND_PRIMARIES.get(primaries, usual)), _GAMMAS.get(transfer, 0)
    elif chunks and b"sRGB" not in chunks:
        points = np.frombuffer(chunks[b"cHRM"], ">u4") / 1e5 if b"cHRM" in chunks else np.array(usual)
        gamma = 1e5 / int.from_bytes(chunks[b"gAMA"]) if b"gAMA" in chunks else 0
        gamma = 0 if abs(gamma - 2.2) < 0.02 else gamma  # how a PNG says sRGB to old programs
    else:
        return b""
    if not gamma and (grey or np.allclose(points, usual, atol=0.002)):
        return b""
    return _profile(points, gamma, grey)


def _profile(points: np.ndarray, gamma: float, grey: bool) -> bytes:
    """A profile with these chromaticities of white, red, green and blue. A gamma of 0 means sRGB's curve."""
    import imagecodecs

    levels = np.linspace(0, 1, _LEVELS, dtype=np.float32)
    curve = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
    white, *primaries = ([x, y, 1.0] for x, y in points.reshape(4, 2).tolist())
    try:
        profile = imagecodecs.cms_profile(
            "gray" if grey else "rgb",
            whitepoint=white,
            primaries=None if grey else np.ravel(primaries).tolist(),
            gamma=gamma or None,
            transferfunction=None if gamma else np.rint(curve * 0xFFFF).astype(np.uint16),
        )
    except imagecodecs.CmsError:  # chromaticities that enclose no colour
        return b""
    # With a fixed date, the same input gives the same bytes.
    return profile[: _CREATED.start] + struct.pack(">6H", 2000, 1, 1, 0, 0, 0) + profile[_CREATED.stop :]


def adobe_rgb() -> bytes:
    """The profile that a camera means when its EXIF declares Adobe RGB."""
    return _profile(np.array([*_D65, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06]), 563 / 256, grey=False)


def as_srgb(page: Page, profile: bytes = b"") -> Page:
    """A page of Lab, or of grey, RGB or CMYK with this profile, as sRGB of 8 or 16 bits.

    The page is returned as it is if the profile is unusable, or would move no value by more than 1 in 255.
    """
    import imagecodecs

    count, lab = page.colour.samples, page.colour is Colour.LAB
    if lab and page.dtype.kind == "f":
        page = replace(page.mapped(_lab_as_integers), dtype=np.dtype(np.uint16))
    space = "lab" if lab else {1: "gray", 3: "rgb", 4: "cmyk"}[count]
    source, target = imagecodecs.cms_profile("lab4") if lab else profile, imagecodecs.cms_profile("srgb")

    def convert(strip: np.ndarray) -> np.ndarray:
        colours = np.ascontiguousarray(strip[..., :count] if count > 1 else strip[..., 0])
        rgb = imagecodecs.cms_transform(colours, source, target, colorspace=space, outcolorspace="rgb")
        return np.dstack([rgb[..., :1] if count == 1 else rgb, strip[..., count:]])

    probe = np.random.default_rng(0).integers(0, 256, (16, 16, count), np.uint8)
    try:
        converted = convert(probe)
    except imagecodecs.CmsError, ValueError:
        return page
    if count < 4 and np.abs(converted.astype(int) - probe).max() <= 1:
        return page
    fewer = int(count == 4)
    return replace(
        page.mapped(convert),
        shape=(*page.shape[:2], page.shape[2] - fewer),
        colour=Colour.GREY if count == 1 else Colour.RGB,
        alpha=page.alpha and page.alpha - fewer,
        metadata=replace(page.metadata, icc=b"", cicp=None, png_colour=()),
    )


def _lab_as_integers(strip: np.ndarray) -> np.ndarray:
    shares = np.dstack([strip[..., :1] / 100, (strip[..., 1:3] + 128) / 255, strip[..., 3:]])
    return np.rint(np.nan_to_num(shares).clip(0, 1) * np.float32(0xFFFF)).astype(np.uint16)


def full_range(page: Page) -> Page:
    """The page with video's levels, from 16 to 235 in 256, spread over the whole range."""
    if not page.metadata.narrow_range:
        return page
    unit, count = (page.white + 1) / 256, page.colour.samples
    levels = np.rint(np.interp(np.arange(page.white + 1), (16 * unit, 235 * unit), (0, page.white)))
    table = levels.astype(page.dtype)
    return replace(
        page.mapped(lambda strip: np.dstack([table[strip[..., :count]], strip[..., count:]])),
        metadata=replace(page.metadata, narrow_range=False),
    )
