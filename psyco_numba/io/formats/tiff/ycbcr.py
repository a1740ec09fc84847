"""The TIFF pages that tifffile does not turn into RGB: YCbCr outside JPEG, and old-style JPEG."""

from collections.abc import Iterator

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, TIFF, TiffPage

_ORIENTATION, _COEFFICIENTS, _SUBSAMPLING, _BLACK_AND_WHITE = 274, 529, 530, 532
_JPEG, _JPEG_2000 = (7, 33007, 34892), (33003, 33004, 33005, 34712)
_BT601 = (0.299, 0.587, 0.114)


def is_subsampled(page: TiffPage) -> bool:
    return page.photometric == PHOTOMETRIC.YCBCR and page.tags.valueof(_SUBSAMPLING, (2, 2)) != (1, 1)


def needs_libtiff(page: TiffPage) -> bool:
    """Whether its tables lie in tags, or its chroma between its luma, which only libtiff can follow."""
    interleaved = is_subsampled(page) and page.compression not in TIFF.IMAGE_COMPRESSIONS
    return interleaved or page.compression == COMPRESSION.OJPEG


def needs_matrix(page: TiffPage) -> bool:
    """Whether it holds YCbCr that its decoder leaves as it is."""
    declared = page.photometric == PHOTOMETRIC.YCBCR
    if page.samplesperpixel < 3 or (page.compression in _JPEG and page.shaped[0] == 1):
        return False
    if page.compression not in _JPEG_2000 or page.shaped[0] > 1:
        return declared
    file = page.parent.filehandle
    file.seek(max(page.dataoffsets))
    boxes, _, stream = file.read(4096).partition(b"\xff\x4f\xff\x51")
    if stream[42:44] != b"\1\1" or b"colr\1\0\0\0\0\0\x12" in boxes:  # OpenJPEG's cues to convert it
        return False
    if page.compression == COMPRESSION.JPEG_2000_LOSSY and not boxes:
        return declared or not page.software.startswith("tifffile")  # libvips stores YCbCr and calls it RGB
    return declared or page.compression == COMPRESSION.APERIO_JP2000_YCBC


def by_libtiff(page: TiffPage, samples: int) -> Iterator[np.ndarray]:
    """The whole page, of 8-bit grey or RGB."""
    file = page.parent.filehandle
    file.seek(0)
    data = bytearray(file.read())
    if tag := page.tags.get(_ORIENTATION):  # libtiff would flip the page, but not transpose it
        data[tag.valueoffset : tag.valueoffset + 2] = (1).to_bytes(
            2, "little" if data[0] == ord("I") else "big"
        )
    yield imagecodecs.tiff_decode(data, page.index, asrgb=True).take(range(samples), axis=2)


def to_rgb(page: TiffPage, strip: np.ndarray) -> np.ndarray:
    """As TIFF 6.0 has it, in sections 20 and 21."""
    white, middle = 2**page.bitspersample - 1, 2 ** (page.bitspersample - 1)
    red, green, blue = _ratios(page, _COEFFICIENTS, _BT601)
    low, high = _ratios(page, _BLACK_AND_WHITE, (0, white, middle, white, middle, white)).reshape(3, 2).T
    to_ycbcr = np.array([[red, green, blue], [-red, -green, 1 - blue], [1 - red, -green, -blue]])
    gains = np.array([white, (middle - 1) * (2 - 2 * blue), (middle - 1) * (2 - 2 * red)]) / (high - low)
    matrix = (np.linalg.inv(to_ycbcr) * gains).T.astype(np.float32)
    strip[..., :3] = np.rint((strip[..., :3] - low.astype(np.float32)) @ matrix).clip(0, white)
    return strip


def _ratios(page: TiffPage, code: int, default: tuple[float, ...]) -> np.ndarray:
    pairs = np.array(page.tags.valueof(code, ()), float)
    return pairs[::2] / pairs[1::2] if len(pairs) == 2 * len(default) else np.array(default)
