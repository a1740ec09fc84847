"""JPEG XL: integers to 16 bits and floats, still and animated."""

from collections.abc import Iterator
from contextlib import suppress
from ctypes import c_float, c_int64, c_size_t, c_uint32, c_void_p
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

import imagecodecs
import numpy as np

from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.io.colours import HDR_TRANSFERS, SRGB, code_points, profile_of
from psyco_numba.io.document import Document, Encoding, Page, frames_of
from psyco_numba.io.formats.boxed import libjxl
from psyco_numba.io.formats.boxed.libjxl import BasicInfo, ColourEncoding, FrameHeader, call, status
from psyco_numba.io.formats.boxes import box, box_header, boxes_in
from psyco_numba.io.formats.jpeg import reader as jpeg_reader
from psyco_numba.io.limits import check_memory, check_pixels
from psyco_numba.io.metadata.record import Metadata
from psyco_numba.io.quantisers import damage_by_size

_QUALITY, _EFFORT = 95, 3
_FLOAT_EFFORT = 5  # with less, libjxl 0.13 fails on negative floats
_START = box(b"JXL ", b"\r\n\x87\n") + box(b"ftyp", b"jxl \0\0\0\0jxl ")
_ORIGINAL, _DECODED = 0, 1  # whose colour space is asked for
_GREY, _D65, _BLACK_INK, _LINEAR = 1, 1, 4, 8
_PRIMARIES = {1: 1, 9: 9, 11: 12}  # with white at D65, as H.273 numbers them
_TRANSFERS = (1, _LINEAR, 13, *HDR_TRANSFERS)
_LARGEST_RECORD = 16 * 2**20
_LEFT_OUT = {b"jhgm": "HDR gain map", b"jumb": "content credentials"}


def read(file: BinaryIO, max_pixels: int) -> Document:
    data, info, ticks = file.read(), BasicInfo(), []
    for decoder, event in libjxl.events(data, libjxl.BASIC_INFO | libjxl.COLOUR | libjxl.FRAME):
        if event == libjxl.BASIC_INFO:
            call("DecoderGetBasicInfo", decoder, info)
            _refuse_inks(decoder, info)
        elif event == libjxl.COLOUR:
            icc, cicp = _colour_space(decoder, info)
        else:
            call("DecoderGetFrameHeader", decoder, header := FrameHeader())
            ticks.append(header.duration)
        check_pixels(info.ysize, info.xsize, max_pixels, max(len(ticks), 1))
    records = _records(data)
    if b"jbrd" in records:  # a repacked JPEG, whose tables say what it has lost
        check_memory(24 * info.ysize * info.xsize, "decoding it")
        with suppress(imagecodecs.JpegxlError, ValueError):  # an edit to its metadata leaves only the pixels
            document = jpeg_reader.read(
                BytesIO(imagecodecs.jpegxl_decode_jpeg(data, numthreads=1)), max_pixels
            )
            return replace(document, format="jxl")
    lossless = bool(info.uses_original_profile) and b"jbrd" not in records
    exif = records.get(b"Exif", b"")
    metadata = Metadata.of_records(icc, exif[4 + int.from_bytes(exif[:4]) :], records.get(b"xml ", b""))
    shape = info.ysize, info.xsize, info.num_color_channels + (info.alpha_bits > 0)
    bits, floats = max(info.bits_per_sample, info.alpha_bits), info.exponent_bits_per_sample > 0
    # Linear light in 8 bits would band.
    deep = bits > 8 or (cicp is not None and cicp[1] == _LINEAR and not info.uses_original_profile)
    dtype = np.float32 if floats or bits > 16 else np.uint16 if deep else np.uint8

    def decode() -> Iterator[np.ndarray]:
        pixels = np.empty(0)
        for decoder, event in libjxl.events(data, libjxl.COLOUR | libjxl.FULL_IMAGE):
            if event == libjxl.COLOUR:
                _colour_space(decoder, info)
            elif event == libjxl.FULL_IMAGE:
                yield pixels
            else:
                pixels = np.empty(shape, dtype)
                call("DecoderSetImageOutBuffer", decoder, *libjxl.buffer_of(pixels))

    pages = [
        replace(
            Page.plain(shape, dtype, frame),
            duration=1000 * count * info.tps_denominator / max(info.tps_numerator, 1),
            metadata=replace(metadata, cicp=cicp).oriented(info.orientation),
            damage=Damage() if lossless else damage_by_size(len(data), shape, dtype),
            light=floats and cicp is not None and cicp[1] == _LINEAR,
            memory=16 * shape[0] * shape[1] * max(shape[2], 3),
        )
        for frame, count in zip(frames_of(decode, len(ticks)), ticks, strict=True)
    ]
    left_out = [name for key, name in _LEFT_OUT.items() if key in records]
    left_out += ["channels besides colour and alpha"] * (info.num_extra_channels > (info.alpha_bits > 0))
    left_out += ["thumbnail"] * info.have_preview + ["unreadable EXIF or XMP"] * (b"brob" in records)
    plays = info.num_loops if len(pages) > 1 else None
    return Document("jxl", pages, lossless, plays, left_out=tuple(left_out))


def _refuse_inks(decoder: c_void_p, info: BasicInfo) -> None:
    for index in range(info.num_extra_channels):
        call("DecoderGetExtraChannelInfo", decoder, c_size_t(index), channel := (c_uint32 * 16)())
        if channel[0] == _BLACK_INK:
            raise InputError("a JPEG XL in CMYK is not supported: export it as TIFF")


def _colour_space(decoder: c_void_p, info: BasicInfo) -> tuple[bytes, tuple[int, int] | None]:
    """Settle the colour space of the decoded pixels, and return its profile or its code points."""
    coding = ColourEncoding()
    if (
        status("DecoderGetColorAsEncodedProfile", decoder, _ORIGINAL, coding)
        and not info.uses_original_profile
    ):
        # Lossy pixels are stored in a space of their own, from which libjxl cannot reach a profile's.
        # Rec. 2020 holds nearly every real colour; P3 keeps 8 bits from banding.
        status("ColorEncodingSetToSRGB", coding, int(info.num_color_channels == 1))
        coding.primaries = 9 if info.bits_per_sample > 8 else 11
        call("DecoderSetPreferredColorProfile", decoder, coding)
    if not status("DecoderGetColorAsEncodedProfile", decoder, _DECODED, coding):
        primaries = SRGB[0] if coding.color_space == _GREY else _PRIMARIES.get(coding.primaries)
        if primaries and coding.white_point == _D65 and coding.transfer_function in _TRANSFERS:
            return b"", code_points(primaries, coding.transfer_function)
    return libjxl.profile(decoder, _DECODED), None


def _records(data: bytes) -> dict[bytes, bytes]:
    """The boxes of a container, unpacked if they are EXIF or XMP."""
    records: dict[bytes, bytes] = {}
    for name, body in boxes_in(data if data.startswith(_START[:12]) else b""):
        if name == b"brob" and body[:4] not in (b"Exif", b"xml "):
            name = body[:4]
        elif name == b"brob":
            try:
                name, body = body[:4], bytes(imagecodecs.brotli_decode(body[4:], out=_LARGEST_RECORD))
            except RuntimeError, ValueError:
                body = b""
        records.setdefault(name, body if name in (b"Exif", b"xml ") else b"")
    return records


def write(document: Document, file: BinaryIO, encoding: Encoding) -> None:
    first, lossless = document.pages[0], document.lossless and encoding.quality is None
    exif, xmp = first.metadata.exif_record(), first.metadata.xmp
    with libjxl.encoder(encoding.threads) as encoder:
        try:
            _describe(encoder, document, lossless)
        except ValueError as error:
            raise InputError("JPEG XL cannot hold its colour profile: use -f png or -f tiff") from error
        settings = c_void_p(status("EncoderFrameSettingsCreate", encoder, None))
        call(
            "EncoderFrameSettingsSetOption",
            settings,
            0,
            c_int64(_EFFORT if first.bits < 32 else _FLOAT_EFFORT),
        )
        call("EncoderSetFrameLossless", settings, int(lossless))
        if not lossless:
            call("EncoderSetFrameDistance", settings, c_float(_distance(encoding.quality or _QUALITY)))
        parts: list[bytes] = []
        elapsed = 0.0
        for page in document.pages:
            if document.plays is not None:
                ticks = max(round(elapsed + page.duration) - round(elapsed), 1)  # with 0 it would be a layer
                call("EncoderSetFrameHeader", settings, _frame_header(ticks))
            pixels, elapsed = np.ascontiguousarray(page.pixels()), elapsed + page.duration
            call("EncoderAddImageFrame", settings, *libjxl.buffer_of(pixels))
            if page is document.pages[-1]:
                status("EncoderCloseInput", encoder)
            parts += libjxl.output(encoder)
    if parts[0].startswith(_START[:12]):  # libjxl adds a container for the sake of deep samples
        file.writelines(parts)
    else:
        file.writelines([_START, box_header(b"jxlc", sum(map(len, parts))), *parts])
    records = {b"Exif": exif and bytes(4) + exif, b"xml ": xmp, b"free": encoding.stamp}
    file.writelines(box(name, body) for name, body in records.items() if body)


def _distance(quality: int) -> float:
    """As cjxl has it from quality 30 up. Below that, a straight line to the largest distance."""
    return float(np.interp(quality, (0, 30, 100), (25, 6.4, 0.1)))


def _frame_header(milliseconds: int) -> FrameHeader:
    status("EncoderInitFrameHeader", header := FrameHeader())
    header.duration = milliseconds
    return header


def _describe(encoder: c_void_p, document: Document, lossless: bool) -> None:
    page, info, coding = document.pages[0], BasicInfo(), ColourEncoding()
    status("EncoderInitBasicInfo", info)
    info.ysize, info.xsize, info.num_color_channels = *page.shape[:2], page.colour.samples
    info.bits_per_sample, info.uses_original_profile = page.bits, lossless
    if page.dtype.kind == "f":
        info.exponent_bits_per_sample = np.finfo(page.dtype).nexp
    if page.alpha is not None:
        info.num_extra_channels = 1
        info.alpha_bits, info.alpha_exponent_bits = page.bits, info.exponent_bits_per_sample
    if document.plays is not None:
        info.have_animation, info.tps_numerator, info.tps_denominator = 1, 1000, 1
        info.num_loops = document.plays
    call("EncoderSetBasicInfo", encoder, info)
    primaries, transfer = page.metadata.cicp or (SRGB[0], _LINEAR if page.light else SRGB[1])
    own_number = next((key for key, value in _PRIMARIES.items() if value == primaries), None)
    named = own_number and transfer in _TRANSFERS and (transfer in HDR_TRANSFERS or not page.metadata.icc)
    if not named and (icc := profile_of(page.metadata, grey=page.colour.samples == 1)):
        call("EncoderSetICCProfile", encoder, icc, c_size_t(len(icc)))
        return
    status("ColorEncodingSetToSRGB", coding, int(page.colour.samples == 1))
    if named:
        coding.primaries, coding.transfer_function = own_number, transfer
    call("EncoderSetColorEncoding", encoder, coding)
