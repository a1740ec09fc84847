"""The part of libjxl's C interface that is needed, from the copy that imagecodecs has loaded.

imagecodecs' own functions neither read nor write an animation's delays, and give premultiplied colours with
no sign that they are.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import Structure, byref, c_double, c_float, c_size_t, c_uint32, c_void_p
from functools import cache
from typing import Any

import numpy as np

from psyco_numba.errors import InputError

BASIC_INFO, COLOUR, FRAME, FULL_IMAGE = 0x40, 0x100, 0x400, 0x1000
"""The decoder's events."""
_SUCCESS, _ERROR, _NEEDS_MORE = 0, 1, 2
_TYPES = {"float32": 0, "uint8": 2, "uint16": 3, "float16": 5}
_CONSTRUCTORS = ("DecoderCreate", "EncoderCreate", "EncoderFrameSettingsCreate", "ThreadParallelRunnerCreate")


def _fields(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


class BasicInfo(Structure):
    _fields_ = (
        *_fields(c_uint32, "have_container xsize ysize bits_per_sample exponent_bits_per_sample"),
        *_fields(c_float, "intensity_target min_nits"),
        ("relative_to_max_display", c_uint32),
        ("linear_below", c_float),
        *_fields(
            c_uint32, "uses_original_profile have_preview have_animation orientation num_color_channels"
        ),
        *_fields(c_uint32, "num_extra_channels alpha_bits alpha_exponent_bits alpha_premultiplied"),
        *_fields(c_uint32, "preview_xsize preview_ysize tps_numerator tps_denominator num_loops"),
        ("rest", c_uint32 * 28),
    )


class ColourEncoding(Structure):
    _fields_ = (
        *_fields(c_uint32, "color_space white_point"),
        ("white_point_xy", c_double * 2),
        ("primaries", c_uint32),
        ("primaries_xy", c_double * 6),
        ("transfer_function", c_uint32),
        ("gamma", c_double),
        ("rendering_intent", c_uint32),
    )


class FrameHeader(Structure):
    _fields_ = (("duration", c_uint32), ("rest", c_uint32 * 13))


class _PixelFormat(Structure):
    _fields_ = (*_fields(c_uint32, "num_channels data_type endianness"), ("align", c_size_t))


@cache
def _library() -> ctypes.CDLL:
    from imagecodecs import _jpegxl

    library = ctypes.CDLL(_jpegxl.__file__)  # through which the libraries that it links are found
    if not hasattr(library, "JxlDecoderCreate"):  # as on Windows
        raise InputError("JPEG XL is not supported on this system: convert it with libjxl's djxl")
    for name in _CONSTRUCTORS:
        getattr(library, f"Jxl{name}").restype = c_void_p
    return library


def status(name: str, *arguments: Any) -> int:
    """Call the function `Jxl<name>`, with structures passed by reference."""
    passed = (byref(each) if isinstance(each, Structure) else each for each in arguments)
    return getattr(_library(), f"Jxl{name}")(*passed)


def call(name: str, *arguments: Any) -> None:
    if status(name, *arguments) != _SUCCESS:
        raise ValueError(f"libjxl's {name} failed")


def buffer_of(pixels: np.ndarray) -> tuple[_PixelFormat, c_void_p, c_size_t]:
    """The arguments that describe contiguous `(H, W, C)` pixels."""
    layout = _PixelFormat(pixels.shape[2], _TYPES[pixels.dtype.name])
    return layout, c_void_p(pixels.ctypes.data), c_size_t(pixels.nbytes)


@contextmanager
def _created(kind: str, *arguments: Any) -> Iterator[c_void_p]:
    handle = c_void_p(status(f"{kind}Create", None, *arguments))
    if not handle:
        raise MemoryError
    try:
        yield handle
    finally:
        status(f"{kind}Destroy", handle)


def events(data: bytes, wanted: int) -> Iterator[tuple[c_void_p, int]]:
    """A decoder at each of the `wanted` events, and wherever it needs a buffer. It leaves pixels unturned."""
    with _created("Decoder") as decoder:
        call("DecoderSubscribeEvents", decoder, wanted)
        call("DecoderSetKeepOrientation", decoder, 1)
        call("DecoderSetUnpremultiplyAlpha", decoder, 1)
        call("DecoderSetInput", decoder, data, c_size_t(len(data)))
        while (event := status("DecoderProcessInput", decoder)) != _SUCCESS:
            if event in (_ERROR, _NEEDS_MORE):
                raise EOFError if event == _NEEDS_MORE else ValueError("libjxl cannot decode it")
            yield decoder, event


def profile(decoder: c_void_p, target: int) -> bytes:
    size = c_size_t()
    call("DecoderGetICCProfileSize", decoder, target, byref(size))
    icc = ctypes.create_string_buffer(size.value)
    call("DecoderGetColorAsICCProfile", decoder, target, icc, size)
    return icc.raw


@contextmanager
def encoder(threads: int) -> Iterator[c_void_p]:
    with (
        _created("ThreadParallelRunner", c_size_t(threads if threads > 1 else 0)) as runner,
        _created("Encoder") as handle,
    ):
        call("EncoderSetParallelRunner", handle, _library().JxlThreadParallelRunner, runner)
        yield handle


def output(handle: c_void_p) -> Iterator[bytes]:
    """What an encoder makes of the frames that it has been given."""
    space, state = ctypes.create_string_buffer(2**20), _NEEDS_MORE
    while state == _NEEDS_MORE:
        position, left = c_void_p(ctypes.addressof(space)), c_size_t(len(space))
        state = status("EncoderProcessOutput", handle, byref(position), byref(left))
        if state == _ERROR:
            raise InputError("libjxl cannot encode it: use -f png or -f tiff")
        yield ctypes.string_at(space, len(space) - left.value)
