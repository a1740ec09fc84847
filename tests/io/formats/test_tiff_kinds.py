"""TIFF's rarer colour spaces and codings, its classes and lookup tables, and what `--strip` leaves of it."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

import psyco_numba
from psyco_numba.io import read_image
from psyco_numba.io.formats.codecs import read_document

PLACE = [(33550, "d", 3, (30, 20, 0), True), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0), True)]


@pytest.fixture
def source(tmp_path):
    return tmp_path / "a.tif"


def expected(pixels, **options):
    return psyco_numba.upscale(pixels, 2, model="bicubic", **options)


def by_hand(data, shape, compression, photometric, more=None):
    """A TIFF of 8 bits whose one strip is `data`. Each further tag has one or two shorts."""
    height, width, samples = shape
    tags = {256: [width], 257: [height], 258: [8], 259: [compression], 262: [photometric], 273: [8]}
    tags |= {277: [samples], 278: [height], 279: [len(data)], **(more or {})}
    entries = [
        struct.pack("<HHI2H", code, 3, len(values), *[*values, 0][:2])
        for code, values in sorted(tags.items())
    ]
    data += bytes(len(data) % 2)
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(data))
        + data
        + struct.pack("<H", len(tags))
        + b"".join(entries)
        + bytes(4)
    )


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def test_lab_stays_lab_or_becomes_srgb(source, enlarge, crop):
    spaces = ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB")
    ImageCms.profileToProfile(Image.fromarray(crop), *spaces, outputMode="LAB").save(source)
    with Image.open(enlarge(source)) as lab, Image.open(enlarge(source, ".png")) as rgb:
        assert lab.mode == "LAB"
        for result in (ImageCms.profileToProfile(lab, *spaces[::-1], outputMode="RGB"), rgb):
            assert np.abs(np.asarray(result, int) - expected(crop)).mean() < 1.5


@pytest.mark.parametrize("planar", [False, True])
def test_ycbcr_is_converted_as_libtiff_does(source, crop, planar):
    Image.fromarray(crop).convert("YCbCr").save(source, tiffinfo={532: (16, 235, 128, 240, 128, 240)})
    if planar:
        tifffile.imwrite(
            source,
            np.moveaxis(ycbcr(crop), 2, 0),
            photometric="ycbcr",
            planarconfig="separate",
            subsampling=(1, 1),
        )
    wanted = imagecodecs.tiff_decode(source.read_bytes(), asrgb=True)[..., :3]
    np.testing.assert_allclose(read_image(source).pixels, wanted, atol=3)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_subsampled_ycbcr(crop, orientation):
    pixels = crop[::2, ::2].repeat(2, 0).repeat(2, 1)
    units = ycbcr(crop[::2, ::2])[..., [0, 0, 0, 0, 1, 2]]
    data = by_hand(units.tobytes(), pixels.shape, 1, 6, {274: [orientation], 530: [2, 2]})
    np.testing.assert_allclose(
        read_image(data).pixels, np.rot90(pixels, {1: 0, 3: 2, 6: -1}[orientation]), atol=3
    )


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_old_style_jpeg(crop, mode):
    Image.fromarray(crop).convert(mode).save(file := io.BytesIO(), "JPEG", subsampling=0)
    jpeg = file.getvalue()
    more = {512: [1], 513: [8], 514: [len(jpeg)], 530: [1, 1]}
    data = by_hand(jpeg, (40, 56, len(mode)), 6, 1 if mode == "L" else 6, more)
    np.testing.assert_allclose(read_image(data).pixels, np.asarray(Image.open(file)), atol=2)


def test_jpeg_of_three_bands_is_not_taken_for_ycbcr(crop):
    jpeg = imagecodecs.jpeg8_encode(crop, 100, colorspace="YCbCr", outcolorspace="YCbCr", subsampling="444")
    np.testing.assert_allclose(
        read_image(by_hand(jpeg, crop.shape, 7, 1, {338: [0, 0]})).pixels, crop, atol=2
    )


def test_jpeg_stored_by_band(source, crop):
    planes = [imagecodecs.jpeg8_encode(np.ascontiguousarray(plane), 100) for plane in crop.transpose(2, 0, 1)]
    layout = {"shape": (3, 40, 56), "dtype": "u1", "planarconfig": "separate", "rowsperstrip": 40}
    tifffile.imwrite(source, iter(planes), compression="jpeg", photometric="minisblack", **layout)
    np.testing.assert_allclose(read_image(source).pixels, crop, atol=2)


@pytest.mark.parametrize(
    ("compression", "photometric", "stores_ycbcr"),
    [(33003, 2, True), (33004, 2, True), (34712, 6, True), (33005, 2, False)],
)
def test_jpeg_2000_as_scanners_and_libvips_write_it(crop, compression, photometric, stores_ycbcr):
    stream = imagecodecs.jpeg2k_encode(
        ycbcr(crop) if stores_ycbcr else crop, codecformat="j2k", mct=compression != 33003
    )
    data = by_hand(stream, crop.shape, compression, photometric, {530: [1, 1]})
    np.testing.assert_allclose(read_image(data).pixels, crop, atol=3)


def test_jpeg_2000_as_tifffile_writes_it(source, crop):
    tifffile.imwrite(source, crop, compression=33004)
    np.testing.assert_allclose(read_image(source).pixels, crop, atol=3)


def test_lab_in_floats_stays_so_or_becomes_srgb(source, enlarge):
    lab = np.tile(np.float32([53.39, 0, 0, 54.29, 80.81, 69.89]).reshape(2, 1, 3).repeat(6, 0), (1, 6, 1))
    tifffile.imwrite(source, lab, photometric="cielab")
    np.testing.assert_allclose(tifffile.imread(enlarge(source))[[0, -1], 0], lab[[0, -1], 0], atol=1e-3)
    with Image.open(enlarge(source, ".png")) as result:  # sRGB's grey and red, under D50
        np.testing.assert_allclose(np.asarray(result)[[0, -1], 0], [[127, 127, 127], [255, 0, 0]], atol=2)


class Sparse(io.BytesIO):
    """A file of over 4 GiB: a header, a gap, and the rest."""

    def __init__(self, data):
        super().__init__(data)
        self.high = 0

    def seek(self, offset, whence=0):
        if whence != 1:
            self.high = 2**32 if whence == 2 or offset >= 2**32 else 0
        return super().seek(offset % 2**32 if whence == 0 else offset, whence) + self.high

    def tell(self):
        return super().tell() + self.high


def test_a_hamamatsu_slide_beyond_4_gib(crop):
    jpeg = imagecodecs.jpeg8_encode(crop, 100, subsampling="444")
    tags = {
        256: 56,
        257: 40,
        258: 8,
        259: 7,
        262: 6,
        271: 0,
        273: 12,
        277: 3,
        278: 40,
        279: len(jpeg),
        65420: 1,
    }
    entries = b"".join(
        struct.pack("<HHII", code, 2 if code == 271 else 4, 1, value) for code, value in tags.items()
    )
    high_halves = b"".join(struct.pack("<I", code == 273) for code in tags)
    directory = struct.pack("<H", len(tags)) + entries + bytes(8) + high_halves
    (page,) = read_document(
        Sparse(b"II*\0" + struct.pack("<Q", 2**32 + 12 + len(jpeg)) + jpeg + directory)
    ).pages
    np.testing.assert_array_equal(page.pixels(), imagecodecs.jpeg8_decode(jpeg))


@pytest.mark.parametrize(("bits", "paletted"), [(4, False), (4, True), (8, True)])
def test_a_map_of_classes_keeps_them(source, enlarge, rng, bits, paletted):
    classes, colours = (
        rng.choice([0, 3, 11, 15], (9, 8)).astype("u1"),
        rng.integers(0, 256, (3, 256), "u2") * 257,
    )
    options = {"colormap": colours} if paletted else {}
    tifffile.imwrite(
        source, classes, bitspersample=bits, extratags=[*PLACE, (42113, "s", 0, "15", True)], **options
    )
    with tifffile.TiffFile(enlarge(source)) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), classes.repeat(2, 0).repeat(2, 1))
        assert tiff.pages.first.nodata == 15
        if paletted:
            np.testing.assert_array_equal(tiff.pages.first.colormap[:, :16], colours[:, :16])


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("truncate", [False, True])
def test_an_imagej_stack_keeps_its_counts_and_table(source, enlarge, rng, smooth, truncate):
    stack = rng.integers(0, 256, (3, 6, 7), np.uint8)
    table = (
        np.outer([0, 256, 0], np.arange(256)).astype("u2")
        if smooth
        else rng.integers(0, 2**16, (3, 256), "u2")
    )
    tifffile.imwrite(source, stack, imagej=True, colormap=table, truncate=truncate)
    wanted = [expected(plane) for plane in stack] if smooth else stack.repeat(2, 1).repeat(2, 2)
    with tifffile.TiffFile(enlarge(source)) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), wanted)
        np.testing.assert_array_equal(tiff.pages.first.colormap, table)


@pytest.mark.parametrize("first", ["A caption", '<OME xmlns="x"><Pixels SizeX="4"/></OME>'])
def test_both_descriptions_are_kept(source, enlarge, first):
    tifffile.imwrite(source, np.zeros((4, 4), np.uint8), description=first, ome=False, metadata={"run": 7})
    with tifffile.TiffFile(enlarge(source)) as tiff:
        page = tiff.pages.first
        assert page.description == first.replace('"4"', '"8"')
        assert page.description1 == ('{"run": 7}' if "OME" in first else '{"shape": [8, 8], "run": 7}')


SECRET_OME = """<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" Creator="SECRET">
<Experimenter ID="Experimenter:0" LastName="SECRET"/><Image ID="Image:0" Name="SECRET">
<AcquisitionDate>SECRET</AcquisitionDate><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="5"
SizeY="4" SizeZ="2" SizeC="1" SizeT="1" PhysicalSizeX="0.5"><Channel ID="Channel:0" Name="DAPI"/><TiffData/>
<!-- SECRET --></Pixels></Image><StructuredAnnotations>SECRET</StructuredAnnotations></OME>"""
SECRET_GDAL = """<GDALMetadata><Item name="EXIF_GPSLatitude">SECRET</Item>
<Item name="DESCRIPTION">SECRET</Item>
<Item name="OFFSET" sample="0" role="offset">273</Item></GDALMetadata>"""


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"description": SECRET_OME, "metadata": None}, (b'PhysicalSizeX="0.25"', b"DAPI")),
        ({"extratags": [*PLACE, (42112, "s", 0, SECRET_GDAL, True)]}, (b'role="offset">273<',)),
        ({"metadata": {"patient": "SECRET"}}, (b'"shape": [2, 8, 10]',)),
        (
            {
                "imagej": True,
                "metadata": {
                    "Info": "SECRET",
                    "Labels": ["SECRET"] * 2,
                    "who": "SECRET",
                    "unit": "um",
                    "Ranges": (0, 9, 0, 9),
                },
            },
            (b"unit=um", b"gnar"),
        ),
    ],
)
def test_strip_keeps_only_what_gives_values_their_meaning(source, enlarge, options, kept):
    tifffile.imwrite(source, np.zeros((2, 4, 5), np.uint8), **options)
    result = enlarge(source, strip=True)
    data = result.read_bytes()
    assert b"SECRET" not in data.replace(b"\0", b"")  # ImageJ writes UTF-16
    assert all(text in data for text in kept)
    assert tifffile.imread(result).shape == (2, 8, 10)
