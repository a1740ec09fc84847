"""JPEG 2000. OpenJPEG codes the pixels; this module handles the boxes round them."""

import struct
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Document, Encoding, Page
from psyco_numba.io.formats.boxes import box, box_header, boxes_in, find
from psyco_numba.io.limits import check_pixels
from psyco_numba.io.metadata import geo, tags
from psyco_numba.io.metadata.record import CENTIMETRE, INCH, Metadata, Resolution
from psyco_numba.io.quantisers import damage_by_size
from psyco_numba.io.samples import straightened

_START = box(b"jP  ", b"\r\n\x87\n") + box(b"ftyp", b"jp2 \0\0\0\0jp2 ")
_CODESTREAM, _END, _CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\xd9", b"\xff\x52"
_EXIF = b"JpgTiffExif->JP2"
_XMP = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_IPTC = bytes.fromhex("33c7a4d2b81d4723a0baf1a3e097ad38")
_GEOTIFF = bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03")
_CMYK, _SRGB, _GREY, _SYCC = 12, 16, 17, 18
_COLOURS = {_CMYK: Colour.CMYK, _SRGB: Colour.RGB, _GREY: Colour.GREY, _SYCC: Colour.RGB}
_PROFILE_COLOURS = {b"GRAY": Colour.GREY, b"RGB ": Colour.RGB, b"CMYK": Colour.CMYK}
_ALPHA, _PREMULTIPLIED, _UNSPECIFIED = 1, 2, 0xFFFF
_QUALITY = 95


def read(file: BinaryIO, max_pixels: int) -> Document:
    data = file.read()
    bare = data.startswith(_CODESTREAM)
    stream, header = (data, b"") if bare else (find(data, b"jp2c"), find(data, b"jp2h"))
    right, bottom, left, top, samples = struct.unpack_from(">8x4I16xH", stream)
    check_pixels(bottom - top, right - left, max_pixels)
    kinds = set(stream[42 : 42 + 3 * samples : 3])
    signed, bits = max(kinds) >> 7, (max(kinds) & 127) + 1
    if len(kinds) > 1 or bits > 16 or find(header, b"pclr"):
        raise NotImplementedError("it has a palette, more than 16 bits, or components of different depths")
    if _END not in stream[-64:]:
        raise EOFError
    colour, icc = _colour(find(header, b"colr"), samples)
    roles = {channel: role for channel, role, _ in struct.iter_unpack(">3H", find(header, b"cdef")[2:])}
    alphas = [at for at in range(colour.samples, samples) if roles.get(at) in (_ALPHA, _PREMULTIPLIED)]
    if not roles and (samples, bits) in ((colour.samples + 1, 8), (colour.samples + 1, 16)) and bare:
        alphas = [samples - 1]
    shape, dtype = (bottom - top, right - left, samples), np.dtype(f"{'ui'[signed]}{1 + (bits > 8)}")

    def decode() -> list[np.ndarray]:
        pixels = imagecodecs.jpeg2k_decode(data, planar=False).reshape(shape)
        if bits < 8 and not signed:
            pixels = np.rint(pixels * np.float32(255 / (2**bits - 1))).astype(dtype)
        premultiplied = alphas and roles.get(alphas[0]) == _PREMULTIPLIED
        return [straightened(pixels, alphas[0], page.white) if premultiplied else pixels]

    # Only the reversible wavelet can be lossless, though an encoder may still have dropped its last bits.
    reversible = stream[stream.index(_CODING_STYLE, 42 + 3 * samples) + 13] == 1
    if reversible:
        damage = Damage() if 10 * len(stream) > np.prod(shape) * bits / 8 else None
    else:
        damage = damage_by_size(len(stream), shape, dtype)
    metadata, left_out = _metadata(b"" if bare else data, header)
    page = Page(
        shape,
        dtype,
        colour,
        decode,
        alpha=alphas[0] if alphas else None,
        packed_bits=bits if 8 < bits < 16 and not signed else None,
        metadata=replace(metadata, icc=icc),
        damage=damage,
        memory=12 * shape[0] * shape[1] * samples,
    )
    return Document("jp2", [page], lossless=reversible, left_out=left_out)


def _colour(specification: bytes, samples: int) -> tuple[Colour, bytes]:
    colour, icc = Colour.RGB if samples in (3, 4) else Colour.GREY, b""
    if specification[:1] == b"\1":
        if (space := int.from_bytes(specification[3:7])) not in _COLOURS and space:
            raise NotImplementedError(f"colour space {space}")
        colour = _COLOURS.get(space, colour)
    elif specification:
        icc = specification[3:]
        colour = _PROFILE_COLOURS.get(icc[16:20], colour)
    return colour if samples >= colour.samples else Colour.GREY, icc


def _metadata(data: bytes, header: bytes) -> tuple[Metadata, tuple[str, ...]]:
    others = [(name, body) for name, body in boxes_in(data) if name in (b"uuid", b"xml ", b"asoc")]
    records = {body[:16]: body[16:] for name, body in others if name == b"uuid"}
    metadata = Metadata.of_records(b"", records.pop(_EXIF, b""), records.pop(_XMP, b"")).oriented(1)
    resolution = metadata.resolution
    if len(density := find(header, b"res ", b"resc") or find(header, b"res ", b"resd")) == 10:
        down, per_down, across, per_across, down_power, across_power = struct.unpack(">4H2b", density)
        if per_down and per_across:
            pair = (
                across / per_across * 10.0 ** (across_power - 2),
                down / per_down * 10.0 ** (down_power - 2),
            )
            resolution = Resolution.of(*pair, CENTIMETRE)
    placing, unreadable = {}, False
    if tiff := records.pop(_GEOTIFF, b""):  # a TIFF of one pixel
        dialect = tags.Dialect("<" if tiff.startswith(b"II") else ">")
        (offset,) = dialect.pointer.unpack(tiff[4:8].ljust(4, b"\0"))
        placing = tags.read_directories(BytesIO(tiff), offset, dialect, geo.TAGS - {geo.NODATA})[None]
        unreadable = not geo.is_sound(placing)
    metadata = replace(
        metadata, resolution=resolution, iptc=records.pop(_IPTC, b""), tiff_tags={} if unreadable else placing
    )
    left_out = {
        "unreadable georeferencing": unreadable,
        "GML and other XML boxes": any(name != b"uuid" for name, _ in others),
        "private boxes": records,
    }
    return metadata, tuple(name for name, present in left_out.items() if present)


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    (page,) = document.pages
    metadata, (height, width, samples) = page.metadata, page.shape
    if samples > 4095:
        raise InputError(f"JPEG 2000 cannot hold {samples} bands: use -f tiff")
    lossless = document.lossless and encoding.quality is None
    stream = imagecodecs.jpeg2k_encode(
        np.ascontiguousarray(page.pixels()),
        None if lossless else round(20 + 0.3 * (encoding.quality or _QUALITY)),  # decibels of PSNR
        codecformat="j2k",
        planar=False,
        bitspersample=page.bits,
        reversible=lossless,
        mct=page.colour is Colour.RGB,
        numthreads=encoding.threads,
    )
    depth = page.bits - 1 + 128 * (page.dtype.kind == "i")
    space = b"\1\0\0" + (_SRGB if page.colour is Colour.RGB else _GREY).to_bytes(4)
    header = box(b"ihdr", struct.pack(">IIH4B", height, width, samples, depth, 7, 0, 0))
    header += box(b"colr", b"\2\0\0" + metadata.icc if metadata.icc else space)
    if samples > page.colour.samples:
        roles = [(at, 0, at + 1) for at in range(page.colour.samples)]
        roles += [
            (at, _ALPHA, 0) if at == page.alpha else (at, _UNSPECIFIED, _UNSPECIFIED)
            for at in range(len(roles), samples)
        ]
        header += box(b"cdef", samples.to_bytes(2) + np.array(roles, ">u2").tobytes())
    if metadata.resolution and metadata.resolution.unit in (INCH, CENTIMETRE):
        header += box(b"res ", box(b"resc", _density(metadata.resolution)))
    records = {
        _EXIF: metadata.exif.record() if metadata.exif else b"",
        _XMP: metadata.xmp,
        _IPTC: metadata.iptc,
        _GEOTIFF: _geotiff(metadata.tiff_tags) if geo.PLACING & metadata.tiff_tags.keys() else b"",
    }
    file.writelines([_START, box(b"jp2h", header)])
    file.writelines(box(b"uuid", name + body) for name, body in records.items() if body)
    file.writelines(
        [box_header(b"jp2c", len(stream)), stream, box(b"free", encoding.stamp) if encoding.stamp else b""]
    )


def _density(resolution: Resolution) -> bytes:
    """Pixels a metre, down then across, each as a ratio of 16-bit numbers times a power of ten."""
    counts = resolution.down, resolution.across
    powers = [int(np.clip(np.floor(np.log10(count / 6.5535)) - 3, -100, 100)) for count in counts]
    numerators = [
        min(round(count / 10.0**power), 0xFFFF) for count, power in zip(counts, powers, strict=True)
    ]
    unit = 254 if resolution.unit == INCH else 100  # in tenths of a millimetre
    return struct.pack(">4H2b", numerators[0], unit, numerators[1], unit, powers[0] + 4, powers[1] + 4)


def _geotiff(own: tags.Directory) -> bytes:
    layout = {256: 1, 257: 1, 258: 8, 259: 1, 262: 1, 273: 8, 277: 1, 278: 1, 279: 1}
    directory = {code: tags.Tag.of(tags.SHORT, value) for code, value in layout.items()}
    directory |= {code: own[code] for code in own.keys() & geo.TAGS}
    blob = bytearray(10)
    offset = tags.append_directory(blob, 0, {None: directory}, None, tags.Dialect())
    return b"II*\0" + offset.to_bytes(4, "little") + blob[8:]
