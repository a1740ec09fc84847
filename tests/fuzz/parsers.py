"""Fuzz the file parsers with atheris (`pip install atheris`). The suite does not run this.

    python tests/fuzz/parsers.py png FOLDER -max_total_time=60

The targets are the keys of `SEEDS`. FOLDER gets the seeds, and a file for each kind of error that is not a
`PsycoError`. Each image is read, stripped and resized as a job would, then written in several formats. A
model file is edited array by array, since its CRCs refuse any other change, then loaded and run. libFuzzer
ends the run on a crash, on a minute for one input, or on 2 GB.
"""

import io
import json
import logging
import struct
import sys
import tempfile
import traceback
import warnings
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import atheris
import numpy as np
import tifffile
from PIL import Image, PngImagePlugin

import psyco_numba
from psyco_numba.errors import PsycoError

# Numba cannot compile instrumented bytecode, so the models' kernels are left out.
with atheris.instrument_imports(
    include=["psyco_numba.io"], exclude=["psyco_numba.runtime", "psyco_numba.imaging"]
):
    from psyco_numba.io import colours
    from psyco_numba.io.document import Document, Encoding, Page, decoding
    from psyco_numba.io.fitting import fit_input, fit_result
    from psyco_numba.io.formats import bmp, exr, gif, plugins, png, pnm, psd, radiance, webp  # noqa: F401
    from psyco_numba.io.formats.boxed import avif, heic, jpeg2000, jxl  # noqa: F401
    from psyco_numba.io.formats.codecs import read_document, write_document
    from psyco_numba.io.formats.jpeg import reader, writer
    from psyco_numba.io.formats.table import FORMATS
    from psyco_numba.io.formats.tiff import reader, writer  # noqa: F401, F811
    from psyco_numba.io.metadata.photoshop import resource
    from psyco_numba.io.metadata.record import Metadata
    from psyco_numba.io.sidecars import auxiliary, placing
    from psyco_numba.io.video import y4m

MAX_PIXELS = 20_000
PIXELS = np.random.default_rng(0).integers(0, 256, (9, 10, 4), np.uint8)
XMP = b'<a tiff:Orientation="6" tiff:XResolution="3/1"><xmp:Thumbnails>t</xmp:Thumbnails></a>'


def camera_exif():
    exif = Image.Exif()
    exif.update({274: 6, 282: 300, 283: 300, 315: "artist"})
    exif.get_ifd(34665).update(
        {41486: 1000.0, 41487: 900.0, 37396: (1, 2), 37500: b"note", 40965: {1: "R03"}}
    )
    exif.get_ifd(34853)[1] = "N"
    return exif.tobytes()


def saved(kind, mode="RGB", frames=1, **options):
    image = Image.fromarray(PIXELS).convert(mode)
    more = {"save_all": True, "append_images": [image.rotate(30)]} if frames > 1 else {}
    image.save(file := io.BytesIO(), kind, **{"exif": camera_exif(), "xmp": XMP, **more, **options})
    return file.getvalue()


def written(name, pixels=PIXELS):
    metadata = Metadata.of_records(colours.adobe_rgb()[:400] * (name == "bmp"), camera_exif(), XMP)
    page = replace(Page.plain(pixels.shape, pixels.dtype, lambda: pixels), metadata=metadata)
    return encoded(Document("array", [page]), name)


def encoded(document, name):
    format, file = FORMATS[name], io.BytesIO()
    write_document(fit_result(fit_input(document, format), format), format, file, Encoding(stamp=b"mark"))
    return file.getvalue()


def png_seeds():
    info = PngImagePlugin.PngInfo()
    for name, body in {b"gAMA": b"\0\1\0\0", b"cHRM": b"\0\0\x7a\0" * 8, b"sBIT": b"\x08" * 3}.items():
        info.add(name, body)
    info.add_text("Raw profile type iptc", f"\niptc\n9\n{resource(1028, b'text').hex()}", zip=True)
    info.add_itxt("XML:com.adobe.xmp", XMP.decode())
    coded = PngImagePlugin.PngInfo()
    coded.add(b"cICP", bytes([12, 8, 0, 0]))
    return [
        saved("PNG", pnginfo=info, dpi=(9, 9)),
        saved("PNG", "P", pnginfo=coded, bits=4),
        saved("PNG", "RGBA", 2, blend=1, icc_profile=b"profile"),
        saved("PNG", "L", transparency=3),
    ]


def tiff_seeds():
    place = [(33550, "d", 3, (1, 1, 0), True), (33922, "d", 6, (0,) * 6, True), (42113, "s", 0, "0", True)]
    grey, table = PIXELS[..., 0], np.zeros((3, 256), np.uint16)
    for pixels, options in (
        (grey, {"extratags": place, "colormap": table, "tile": (16, 16), "compression": "zlib"}),
        (PIXELS[:2].T, {"imagej": True, "metadata": {"Info": "text", "Ranges": (0, 9), "xorigin": 1}}),
        (grey, {"ome": True}),
        (PIXELS[..., :3], {"photometric": "ycbcr", "subsampling": (1, 1), "description": "text"}),
        (PIXELS[..., :3], {"photometric": "cielab"}),
    ):
        tifffile.imwrite(file := io.BytesIO(), pixels, **options)
        yield file.getvalue()


def other_seeds():
    resources = resource(1005, b"\0\1" * 8) + resource(1058, camera_exif()[6:])
    head = b"8BPS" + struct.pack(">H6xHIIHHII", 1, 4, 9, 10, 8, 3, 0, len(resources)) + resources
    yield head + struct.pack(">IIhH", 6, 2, -1, 0) + PIXELS.tobytes()
    yield from (saved("GIF", frames=2, disposal=2, comment="text"), saved("WEBP"), saved("WEBP", frames=2))
    yield from (written("pnm", PIXELS[..., :3]), written("tga"), written("dds"), b"P2 2 1 9 3 4")
    yield from (written(name, np.float32(PIXELS[..., :3])) for name in ("hdr", "exr"))


def sidecar_seeds():
    numbers = b"<Double>1</Double><Double>-2</Double>"
    yield b"30\n0\n0\n-30\n15,5\n-15\n"
    yield b"lineOffset = 1;\nsampOffset = 2;\nlineScale = 3;\nsampScale = 4;"
    yield (
        b'<a><GeoTransform>1,2,0,4,0,6</GeoTransform><GCPList><GCP Pixel="1" Line="2"/></GCPList>'
        b'<Metadata domain="RPC"><MDI key="LINE_OFF">1</MDI></Metadata>'
        b"<PAMRasterBand><NoDataValue>0</NoDataValue></PAMRasterBand></a>"
    )
    row = numbers + b"<Double>3</Double>"
    yield (
        b"<a><GeodataXform><SourceGCPs>%b</SourceGCPs><CoeffX>%b</CoeffX><CoeffY>%b</CoeffY></GeodataXform></a>"
        % (numbers, row, row)
    )


SEEDS = {
    "model": lambda: [bytes(12), bytes(range(12))],
    "sidecars": sidecar_seeds,
    "png": png_seeds,
    "jpeg": lambda: [
        saved("JPEG", comment="text", icc_profile=b"profile", restart_marker_blocks=1),
        saved(
            "JPEG", "L", progressive=True, extra=b"\xff\xed\0\x20Photoshop 3.0\0" + resource(1028, b"text")
        ),
        saved("JPEG", "CMYK"),
    ],
    "exif": lambda: [camera_exif()[6:]],
    "boxes": lambda: [written("avif"), saved("AVIF", frames=2, speed=10), written("jp2"), written("jxl")],
    "bmp": lambda: [written("bmp"), *(saved("BMP", mode) for mode in ("1", "L", "RGB", "RGBA"))],
    "tiff": tiff_seeds,
    "others": other_seeds,
    "y4m": lambda: [b"W4 H2 F25:1 Ip A1:1 C420p10 XCOLORRANGE=FULL\n" + (b"FRAME\n" + bytes(24)) * 2],
}


def with_checksums(data):
    """A PNG whose chunks pass as sound, unless they hold the word "harm"."""
    data, position = bytearray(data), 8
    while (end := position + 8 + int.from_bytes(data[position : position + 4])) + 4 <= len(data):
        if b"harm" not in data[position:end]:
            data[end : end + 4] = zlib.crc32(data[position + 4 : end]).to_bytes(4)
        position = end + 4
    return bytes(data)


def exercise_sidecar(data):
    regridding = placing.Regridding((9, 10), (18, 30), 6 if len(data) % 3 == 0 else 1)
    with suppress(ValueError):  # which a job turns into a note
        if data.startswith(b"<"):
            auxiliary.nodata_in(auxiliary.parse(data))
            auxiliary.regridded(data, regridding, placed=False, strip=len(data) % 2)
        else:
            (placing.regridded_rpc_file if b"=" in data else placing.regridded_world_file)(data, regridding)


@atheris.instrument_func
def edited(array, choices):
    """`array` with another type, shape or value."""
    kind, value = choices.ConsumeIntInRange(0, 5), choices.PickValueInList(ODD_NUMBERS)
    if kind == 0:
        return array.astype(choices.PickValueInList(["?", "u1", "i1", "i8", "u8", "f2", "f8", ">f4"]))
    if kind == 1:
        return choices.PickValueInList([array[None], array.T, array.ravel(), np.array(value)])
    if kind == 2 and array.ndim:
        return choices.PickValueInList([array[:0], array[1:], array[4:], array[..., 1:], np.tile(array, 2)])
    if kind == 3:
        return np.full(array.shape, value)
    array = array.copy()
    if array.size:
        array.flat[choices.ConsumeIntInRange(0, array.size - 1)] = np.array(value).astype(array.dtype)
    return array


@atheris.instrument_func
def exercise_model(data):
    choices = atheris.FuzzedDataProvider(data)
    model = psyco_numba.load_model(*choices.PickValueInList(MODELS))
    arrays, header = (
        dict(model.arrays),
        {"version": 2, "family": model.family, "scale": model.scale, "recipe": {}},
    )
    for _ in range(choices.ConsumeIntInRange(1, 3)):
        key = choices.PickValueInList([*arrays, *header])
        if key in header:
            header[key] = choices.PickValueInList(
                [*ODD_NUMBERS, None, True, [], "es", "sc", "nlm", "cascade"]
            )
        elif choices.ConsumeIntInRange(0, 7):
            arrays[key] = edited(arrays[key], choices)
        else:
            del arrays[key]
    with tempfile.NamedTemporaryFile() as file:
        np.savez(file, header=np.array(json.dumps(header).encode()), **arrays)
        file.flush()
        model = psyco_numba.load_model(file.name)
    result = psyco_numba.upscale(PIXELS[..., :3], model=model, threads=1)
    assert result.shape == (9 * model.scale, 10 * model.scale, 3)


def exercise(target, data):
    if target in ("model", "sidecars"):
        return (exercise_model if target == "model" else exercise_sidecar)(data)
    if target == "y4m":
        return y4m.write(y4m.read(io.BytesIO(data), MAX_PIXELS, len(data)), io.BytesIO(), b"")
    if target == "exif":
        data = b"\xff\xd8\xff\xe1" + (len(data) + 8).to_bytes(2) + b"Exif\0\0" + data + PLAIN_JPEG[2:]
    document = read_document(io.BytesIO(with_checksums(data) if target == "png" else data), MAX_PIXELS)
    pages = []
    for page in document.pages[:3]:
        pixels = page.pixels()
        assert (pixels.shape, pixels.dtype) == (page.shape, page.dtype)
        page.metadata.stripped()
        with decoding("tag"):
            metadata = page.metadata.resized(page.shape, (2 * page.shape[0], 3 * page.shape[1]))
        pages.append(replace(page, metadata=metadata, strips=lambda pixels=pixels: [pixels]))
    for name in {FORMATS[document.format].written_as or document.format, OUTPUTS[len(data) % len(OUTPUTS)]}:
        with suppress(PsycoError):
            encoded(replace(document, pages=pages), name)


MODELS = [("fast", 2), ("photo", 2), ("photo", 1), ("psyco-32", 2)]
ODD_NUMBERS = [0, 1, 2, 3, 4, 6, 8, -1, 0.5, 2.0, 255, 2**31, 1e-30, 1e30]
OUTPUTS = ("png", "jpeg", "tiff", "bmp", "webp", "jp2", "jxl", "gif")
PLAIN_JPEG = saved("JPEG", exif=b"", xmp=b"")


def main():
    target, folder, *flags = sys.argv[1:]
    corpus = Path(folder, target)
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[target]()):
        (corpus / f"seed{index}").write_bytes(seed)
    warnings.simplefilter("ignore")
    logging.disable()

    def attempt(data):
        try:
            exercise(target, data)
        except PsycoError:
            pass
        except Exception as error:
            place = [
                each for each in traceback.extract_tb(error.__traceback__) if "psyco_numba" in each.filename
            ]
            where = f"{Path(place[-1].filename).stem}-{place[-1].lineno}" if place else "harness"
            if not (finding := Path(folder, f"{target}-{type(error).__name__}-{where}")).exists():
                finding.write_bytes(data)
                print(f"FOUND {finding.name}: {error}", file=sys.stderr)

    limits = ["-timeout=60", "-rss_limit_mb=2000", "-max_len=4096", f"-artifact_prefix={folder}/{target}-"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *flags], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
