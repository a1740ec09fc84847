"""TIFF as scanners, microscopes and map programs write it, and streaming."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from PIL import Image

import psyco_numba
from psyco_numba import InputError
from psyco_numba.io import document
from psyco_numba.io.formats.tiff import writer as tiff_writer
from psyco_numba.jobs.still import enlarging

RGB = {"photometric": "rgb"}


def expected(pixels, scale=2, **options):
    return psyco_numba.upscale(pixels, scale, model="bicubic", **options)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "a.tif"


@pytest.fixture
def streaming(monkeypatch):
    """Makes every TIFF count as huge, in strips of 32 rows."""
    monkeypatch.setattr(document, "_STREAMED_BYTES", 0)
    monkeypatch.setattr(enlarging, "_STRIP_BYTES", 0)
    monkeypatch.setattr(tiff_writer, "_TILE", 32)
    monkeypatch.setattr(tiff_writer, "_CLASSIC_PIXELS", 0)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
        {"compression": "zstd", "tile": (16, 32)},
        {"planarconfig": "separate"},
        {"planarconfig": "separate", "compression": "zlib", "tile": (16, 16)},
    ],
)
def test_every_layout_gives_the_array_result(request, source, enlarge, crop, layout, streamed):
    if streamed:
        request.getfixturevalue("streaming")
    pixels, planar = crop * np.uint16(257), "planarconfig" in layout
    tifffile.imwrite(source, np.moveaxis(pixels, 2, 0) if planar else pixels, **RGB, **layout)
    with tifffile.TiffFile(enlarge(source)) as tiff:
        result = tiff.asarray()
        assert tiff.pages.first.is_tiled == (streamed or "tile" in layout)
        assert tiff.is_bigtiff == (streamed or "bigtiff" in layout)
    np.testing.assert_array_equal(
        np.moveaxis(result, 0, 2) if planar else result, expected(pixels, channels="rgb")
    )


@pytest.mark.parametrize("scale", [2, 1.5, 4])
@pytest.mark.parametrize("kind", ["rgb", "rgba", "nodata"])
def test_streaming_leaves_no_seam(streaming, source, enlarge, photo, scale, kind):
    pixels, options = photo[:101, 100:137].copy(), {}
    if kind == "rgba":
        pixels = np.dstack([pixels, np.where(pixels[..., 0] > 150, 255, 0).astype(np.uint8)])
        pixels[:40, :, 3] = 255
    if kind == "nodata":
        pixels[30:50, :20], options = 0, {"nodata": 0}
    tifffile.imwrite(source, pixels, **RGB, rowsperstrip=5, compression="zlib")
    result = tifffile.imread(enlarge(source, scale=scale, model="fast", **options))
    np.testing.assert_array_equal(result, psyco_numba.upscale(pixels, scale, model="fast", **options))


def test_streaming_holds_a_small_part_of_the_image(streaming, source, enlarge, rng):
    pixels = rng.integers(0, 255, (2500, 500), np.uint8)
    tifffile.imwrite(source, pixels[:64], tile=(32, 256))
    enlarge(source)  # compiling takes memory too
    tifffile.imwrite(source, pixels, tile=(32, 256))
    tracemalloc.start()
    enlarge(source, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5000 * 1000 / 2  # half of the result


def test_whole_image_methods_are_refused_in_streaming(streaming, source, enlarge, crop):
    tifffile.imwrite(source, crop)
    with pytest.raises(InputError, match=r"nlm searches the whole image.*streamed"):
        enlarge(source, model="nlm")


def test_pages_keep_their_own_size_and_meaning(source, enlarge, crop):
    grey, palette = crop[..., 0], np.tile(np.arange(256, dtype=np.uint16)[::-1] * 257, (3, 1))
    with tifffile.TiffWriter(source, shaped=False) as writer:
        writer.write(crop)
        writer.write(crop[::2, ::2], subfiletype=1)
        writer.write(grey[:9], photometric="miniswhite", description="second")
        writer.write(grey > 128, photometric="miniswhite")
        writer.write(grey, colormap=palette)
    with tifffile.TiffFile(enlarge(source)) as tiff:
        colour, inverted, bilevel, mapped = tiff.pages
        np.testing.assert_array_equal(colour.asarray(), expected(crop))
        np.testing.assert_array_equal(inverted.asarray(), expected(grey[:9]))
        assert (inverted.photometric, inverted.description, bilevel.photometric) == (0, "second", 1)
        np.testing.assert_array_equal(bilevel.asarray(), expected((grey <= 128) * np.uint8(255)))
        np.testing.assert_array_equal(mapped.asarray(), expected(np.dstack([255 - grey] * 3)))


def test_white_is_zero_looks_the_same_as_png(source, enlarge, crop):
    tifffile.imwrite(source, crop[..., 0], photometric="miniswhite")
    with Image.open(enlarge(source, ".png")) as image:
        np.testing.assert_array_equal(image, expected(255 - crop[..., 0]))


def test_premultiplied_alpha_stays_so_with_no_fringe(source, enlarge):
    alpha = np.zeros((20, 20, 1))
    alpha[5:15, 5:15], alpha[7:13, 7:13] = 0.5, 1
    tifffile.imwrite(
        source,
        np.rint(alpha * (60000, 30000, 0, 65535)).astype(np.uint16),
        **RGB,
        extrasamples=["assocalpha"],
    )
    with tifffile.TiffFile(enlarge(source)) as tiff:
        result = tiff.asarray()
        assert tiff.pages.first.extrasamples == (tifffile.EXTRASAMPLE.ASSOCALPHA,)
    np.testing.assert_allclose(result, result[..., 3:] / 65535 * (60000, 30000, 0, 65535), atol=2)


def test_a_fourth_band_is_not_alpha(source, enlarge, crop):
    band = np.where(crop[..., 0] > 128, crop[..., 1], 0)
    tifffile.imwrite(source, np.dstack([crop, band]), **RGB, extrasamples=["unspecified"])
    np.testing.assert_array_equal(
        tifffile.imread(enlarge(source)), np.dstack([expected(crop), expected(band)])
    )
    apart = tifffile.imread(enlarge(source, model="fast", channels="bands"))
    np.testing.assert_array_equal(apart[..., 0], psyco_numba.upscale(crop[..., 0], model="fast"))


@pytest.mark.parametrize(
    ("dtype", "nodata", "low", "options"),
    [
        ("uint8", 0, 1, {}),
        ("int8", -128, -127, {}),
        ("int32", -9999, -9998, {}),
        ("uint16", 4095, 3990, {"bitspersample": 12}),
        ("float16", 0, 1, {}),
        ("float32", np.nan, 0, {"compression": "lerc"}),
        ("float32", float(np.finfo("f4").min), 0, {}),
    ],
)
def test_no_data_neither_spreads_nor_appears(source, enlarge, rng, dtype, nodata, low, options):
    pixels = rng.choice([low, low + 104], (30, 30)).astype(dtype)  # steps that ring past the no-data value
    pixels[10:15, 5:20] = nodata
    if options.get("compression") == "lerc":
        options = options | {"compressionargs": {"masks": np.isfinite(pixels)}}
    tifffile.imwrite(source, pixels, extratags=[(42113, "s", 0, repr(nodata), True)], **options)
    with tifffile.TiffFile(enlarge(source)) as tiff:
        result, page = tiff.asarray(), tiff.pages.first
        np.testing.assert_equal(float(page.tags[42113].value), nodata)
        assert (result.dtype, page.bitspersample) == (
            dtype,
            options.get("bitspersample", 8 * pixels.itemsize),
        )
    missing = np.zeros((60, 60), bool)
    missing[20:30, 10:40] = True
    np.testing.assert_array_equal(np.isnan(result) | (result == nodata), missing)
    assert np.abs(result[~missing].astype(float) - low - 52).max() < 120


def ground(tags, column, row):
    """Where the GeoTIFF standard puts a position counted from the image's corner."""
    position = np.array([column, row]) - (0.5 if tags[34735].value[7] == 2 else 0)
    if 34264 in tags:
        return (np.reshape(tags[34264].value, (4, 4)) @ (*position, 0, 1))[:2]
    tie = np.array(tags[33922].value)
    return tie[3:5] + (position - tie[:2]) * tags[33550].value[:2] * (1, -1)


@pytest.mark.parametrize("raster_type", [1, 2])
@pytest.mark.parametrize(
    "placing",
    [
        [(33550, "d", 3, (30, 20, 0), True), (33922, "d", 6, (4, 2, 0, 5e5, 4e6, 0), True)],
        [(34264, "d", 16, (30, 5, 0, 5e5, 4, -20, 0, 4e6, 0, 0, 0, 0, 0, 0, 0, 1), True)],
    ],
)
def test_a_map_stays_in_its_place(source, enlarge, crop, raster_type, placing):
    keys = (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster_type), True)
    notes = '<GDALMetadata><Item name="STATISTICS_MAXIMUM">9</Item><Item name="SCALE">2</Item></GDALMetadata>'
    tifffile.imwrite(source, crop[:39, :55], extratags=[keys, *placing, (42112, "s", 0, notes, True)])
    with (
        tifffile.TiffFile(source) as before,
        tifffile.TiffFile(enlarge(source, scale=1.5, strip=True)) as after,
    ):
        old, new = before.pages.first, after.pages.first
        for x, y in ((0, 0), (1, 0), (1, 1)):
            corners = (ground(page.tags, x * page.imagewidth, y * page.imagelength) for page in (old, new))
            np.testing.assert_allclose(*corners, atol=1e-6, rtol=0)
        assert new.tags[42112].value == '<GDALMetadata><Item name="SCALE">2</Item></GDALMetadata>'


def test_world_files_and_gdal_sidecars_follow_a_map(tmp_path, enlarge, crop):
    Image.fromarray(crop).save(tmp_path / "a.jpg")
    (tmp_path / "a.jgw").write_bytes(b"30\r\n0\r\n0\r\n-20\r\n1015\r\n1990\r\n")
    (tmp_path / "a.prj").write_text("WKT")
    (tmp_path / "a.jpg.aux.xml").write_text(
        "<P><GeoTransform>1000,30,0,2000,0,-20</GeoTransform><Histograms/></P>"
    )
    result = enlarge(tmp_path / "a.jpg", ".png")
    assert np.loadtxt(result.with_suffix(".pgw")).tolist() == [15, 0, 0, -10, 1007.5, 1995]
    assert result.with_suffix(".prj").read_text() == "WKT"
    transform = "1000.0, 15.0, 0.0, 2000.0, 0.0, -10.0"
    assert (
        result.with_suffix(".png.aux.xml").read_text() == f"<P><GeoTransform>{transform}</GeoTransform></P>"
    )
    with pytest.raises(InputError, match="world file"):
        psyco_numba.upscale_file(tmp_path / "a.jpg", tmp_path / "a.png", model="bicubic", overwrite=True)


@pytest.fixture
def stack(rng):
    return rng.integers(0, 4000, (2, 3, 10, 12), np.uint16)


def stack_result(stack):
    return np.array([[expected(plane) for plane in planes] for planes in stack])


def test_ome_keeps_its_axes_and_physical_size(tmp_path, stack):
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25, "PhysicalSizeZ": 3.0}
    tifffile.imwrite(
        tmp_path / "a.ome.tif",
        stack,
        photometric="minisblack",
        metadata={"axes": "ZCYX", "Name": "µ", **sizes},
    )
    report = psyco_numba.upscale_file(tmp_path / "a.ome.tif", model="bicubic")
    assert report.destination.name == "a_x2.ome.tif"
    with tifffile.TiffFile(report.destination) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), stack_result(stack))
        image = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
        assert (tiff.series[0].axes, image["Name"]) == ("ZCYX", "µ")
    assert [image["Pixels"][key] for key in sizes] == [0.25, 0.125, 3]


@pytest.mark.parametrize("truncate", [False, True])
def test_imagej_keeps_its_stack_and_calibration(source, enlarge, stack, truncate):
    extras = {"axes": "ZCYX", "unit": "um", "spacing": 3.0, "xorigin": 4, "Labels": list("abcdef")}
    tifffile.imwrite(
        source, stack, imagej=True, byteorder=">", resolution=(1, 1), metadata=extras, truncate=truncate
    )
    with tifffile.TiffFile(enlarge(source)) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), stack_result(stack))
        assert tiff.pages.first.resolution == (2, 2)
        assert [tiff.imagej_metadata[key] for key in ("spacing", "xorigin", "Labels")] == [
            3,
            8,
            list("abcdef"),
        ]


def test_an_imagej_lookup_table_is_not_a_palette(source, enlarge, crop):
    green = np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(source, crop[..., 1], imagej=True, colormap=green)
    with tifffile.TiffFile(enlarge(source)) as tiff:
        np.testing.assert_array_equal(tiff.asarray(), expected(crop[..., 1]))
        np.testing.assert_array_equal(tiff.pages.first.colormap, green)


@pytest.mark.parametrize("truncate", [False, True])
def test_an_array_saved_by_tifffile_keeps_its_shape(source, enlarge, stack, truncate):
    tifffile.imwrite(source, stack, photometric="minisblack", truncate=truncate)
    np.testing.assert_array_equal(tifffile.imread(enlarge(source)), stack_result(stack))


def test_a_stack_that_lost_its_last_pages_is_refused(source, enlarge, stack):
    tifffile.imwrite(source, stack, photometric="minisblack", compression="zlib", metadata=None)
    with tifffile.TiffFile(source) as tiff:
        end = tiff.pages[4].offset
    source.write_bytes(source.read_bytes()[:end])
    with pytest.raises(InputError, match="page 5 is missing"):
        enlarge(source)


@pytest.mark.parametrize(
    ("dtype", "options", "cause"),
    [
        ("complex64", {}, "COMPLEX"),
        ("int64", {}, "64-bit INT"),
        ("uint8", {"photometric": "itulab"}, "ITULAB"),
    ],
)
def test_other_samples_are_refused_with_the_cause(source, enlarge, dtype, options, cause):
    tifffile.imwrite(source, np.zeros((4, 4, 3), dtype), **RGB | options)
    with pytest.raises(InputError, match=cause):
        enlarge(source)


def test_a_cloud_optimised_map_keeps_its_mask_and_jpeg_tiles(source, photo):
    valid = np.indices((100, 90))[1] >= 30
    with tifffile.TiffWriter(source, shaped=False) as writer:
        writer.write(photo[:100, :90], compression="jpeg", tile=(32, 32))
        writer.write(valid, photometric="mask", subfiletype=4, compression="zlib", tile=(32, 32))
        writer.write(photo[:100:2, :90:2], subfiletype=1)
    report = psyco_numba.upscale_file(source, model="bicubic")
    assert report.notes == ("left out: overviews and thumbnails",)
    with tifffile.TiffFile(report.destination) as tiff:
        image, mask = tiff.pages
        assert (image.compression, mask.subfiletype) == (tifffile.COMPRESSION.JPEG, tifffile.FILETYPE.MASK)
        assert np.abs(image.asarray() - expected(tifffile.imread(source)).astype(int)).mean() < 2
        np.testing.assert_array_equal(mask.asarray(), valid.repeat(2, 0).repeat(2, 1))


def test_control_points_and_sensor_models_follow_the_pixels(source, enlarge, crop):
    points, model = (0, 0, 0, 1, 2, 0, 56, 40, 0, 3, 4, 0), (0, 0, 19.5, 27.5, 45, 7, 0, 20, 28, *[1] * 83)
    tifffile.imwrite(source, crop, extratags=[(33922, "d", 12, points, True), (50844, "d", 92, model, True)])
    with tifffile.TiffFile(enlarge(source)) as tiff:
        tags = tiff.pages.first.tags
        assert np.ravel(tags[33922].value).tolist() == [0, 0, 0, 1, 2, 0, 112, 80, 0, 3, 4, 0]
        assert tags[50844].value[:10] == (
            0,
            0,
            39.5,
            55.5,
            45,
            7,
            0,
            40,
            56,
            1,
        )  # still the middle of the image


def test_a_slide_gives_its_full_resolution_level_and_no_label(source, enlarge, crop):
    with tifffile.TiffWriter(source, shaped=False) as writer:
        writer.write(crop, tile=(16, 16), description="Aperio Image Library\n56x40|AppMag = 20|MPP = 0.5")
        writer.write(crop[::2, ::2], description="Aperio Image Library\nlabel")
    with tifffile.TiffFile(enlarge(source)) as tiff:
        (page,) = tiff.pages
        assert (page.shape, page.get_resolution("micrometer")) == ((80, 112, 3), pytest.approx((4, 4)))


@pytest.mark.parametrize("names", ["aa", "ab"])
def test_ome_files_that_name_each_other_keep_their_names(source, enlarge, names):
    links = "".join(
        f'<TiffData><UUID FileName="{name}.tif">urn:uuid:{name}</UUID></TiffData>' for name in names
    )
    text = f'<OME xmlns="x"><Image><Pixels SizeX="4" SizeY="4">{links}</Pixels><ROIRef ID="r"/></Image></OME>'
    tifffile.imwrite(source, np.zeros((4, 4), np.uint8), description=text, metadata=None)
    result = tifffile.tiffcomment(enlarge(source))
    assert ('SizeX="8"' in result, "ROI" in result, "FileName" in result) == (True, False, names == "ab")
    if names == "ab":
        with pytest.raises(InputError, match="-o FOLDER"):
            psyco_numba.upscale_file(source, model="bicubic")
