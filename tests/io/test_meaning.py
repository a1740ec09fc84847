"""The picture, and what its values mean, stay as other programs show them."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import GifImagePlugin, Image, ImageCms, PngImagePlugin

from psyco_numba import InputError
from psyco_numba.io import colours, read_image, write_image
from psyco_numba.io.document import Encoding
from psyco_numba.io.fitting import fit_input, fit_result
from psyco_numba.io.formats.boxes import boxes_in, find
from psyco_numba.io.formats.codecs import read_document, write_document
from psyco_numba.io.formats.table import FORMATS


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def converted(data, name, quality=None, **options):
    """The file in another format, at the same size."""
    document = fit_result(fit_input(read_document(io.BytesIO(data), **options), FORMATS[name]), FORMATS[name])
    write_document(document, FORMATS[name], file := io.BytesIO(), Encoding(quality))
    file.seek(0)
    return file


def png_with(pixels, **chunks):
    info = PngImagePlugin.PngInfo()
    for name, body in chunks.items():
        info.add(name.encode(), body)
    return saved(pixels, "PNG", pnginfo=info)


def shown(file):
    """As a viewer that manages colour shows it."""
    image = Image.open(file)
    icc, image = image.info.get("icc_profile"), image.convert("RGB")
    return np.asarray(
        ImageCms.profileToProfile(image, io.BytesIO(icc), ImageCms.createProfile("sRGB")) if icc else image,
        int,
    )


@pytest.mark.parametrize("kind", ["JPEG", "WEBP"])
def test_orientation_in_xmp_alone_turns_the_pixels(crop, kind):
    data = saved(crop, kind, xmp=b'<a tiff:Orientation="6"/>')
    np.testing.assert_array_equal(read_image(data).pixels, np.rot90(read_image(saved(crop, kind)).pixels, -1))
    assert b'Orientation="1"' in converted(data, "png").getvalue()


def test_exif_and_a_container_overrule_xmp(crop):
    exif = Image.Exif()
    exif[274] = 1
    for kind, options in (("JPEG", {"exif": exif}), ("AVIF", {"speed": 10})):
        assert (
            read_image(saved(crop, kind, xmp=b'<a tiff:Orientation="6"/>', **options)).pixels.shape
            == crop.shape
        )


@pytest.mark.parametrize(
    ("disposal", "after"), [(1, (250, 0, 0, 255)), (2, (0, 0, 0, 0)), (3, (30, 140, 250, 255))]
)
def test_a_gif_frame_is_disposed_of_as_browsers_do(disposal, after):
    def frame(side, colour, at, disposal):
        image = Image.new("P", (side, side), 1)
        image.putpalette([0, 0, 0, *colour])
        return b"".join(GifImagePlugin.getdata(image, (at, at), disposal=disposal, include_color_table=True))

    frames = frame(8, (30, 140, 250), 0, 1) + frame(2, (250, 0, 0), 1, disposal) + frame(4, (0, 9, 0), 6, 1)
    pages = read_document(io.BytesIO(b"GIF89a" + struct.pack("<HH3x", 8, 8) + frames + b";")).pages
    assert tuple(pages[2].pixels()[1, 1]) == after[: 3 + (disposal == 2)]
    assert tuple(pages[2].pixels()[7, 7, :3]) == (0, 9, 0)  # and the rest of it is clipped


@pytest.mark.parametrize(
    ("bits", "masks", "words", "pixels"),
    [
        (32, (), [0x80102030, 0], [[16, 32, 48, 128], [0, 0, 0, 0]]),
        (32, (), [0x00102030, 0], [[16, 32, 48], [0, 0, 0]]),
        (32, (0xFF000000, 0xFF0, 0xFF0000), [0xFF000000, 0x800], [[255, 0, 0], [0, 128, 0]]),
        (32, (0x3FF00000, 0xFFC00, 0x3FF), [0x3FF00000, 1], [[65535, 0, 0], [0, 0, 64]]),
        (16, (0xF00, 0xF0, 0xF), [0xF00, 0x012], [[255, 0, 0], [0, 17, 34]]),
    ],
)
def test_a_bmp_is_read_by_its_masks(bits, masks, words, pixels):
    header = struct.pack(f"<IiiHHI20x{len(masks)}I", 40, 2, 1, 1, bits, 3 * bool(masks), *masks)
    data = (
        b"BM" + struct.pack("<8xI", 14 + len(header)) + header + np.array(words, f"<u{bits // 8}").tobytes()
    )
    assert read_image(data).pixels.tolist() == [pixels]


def test_a_png_in_video_range_keeps_its_flag_or_is_expanded():
    data = png_with(np.array([[16, 126, 235]], np.uint8), cICP=bytes([1, 13, 0, 0]))
    assert b"cICP\1\x0d\0\0" in converted(data, "png").getvalue()
    for name in ("tiff", "bmp"):
        assert np.asarray(Image.open(converted(data, name))).tolist() == [[0, 128, 255]]


P3 = (31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)


@pytest.mark.parametrize("name", ["jpeg", "tiff", "webp", "gif", "tga"])
@pytest.mark.parametrize(
    ("chunks", "srgb"),
    [  # by the matrices and curves of CSS Color 4
        ({"cICP": bytes([12, 13, 0, 1])}, (215, 93, 31)),
        ({"cHRM": struct.pack(">8I", *P3)}, (215, 93, 31)),
        ({"gAMA": (100_000).to_bytes(4)}, (229, 168, 122)),
        ({"gAMA": (45_455).to_bytes(4)}, (200, 100, 50)),
    ],
)
def test_colours_look_the_same_in_a_format_without_such_chunks(name, chunks, srgb):
    data = png_with(np.full((8, 8, 3), (200, 100, 50), np.uint8), **chunks)
    assert np.abs(shown(converted(data, name)) - srgb).max() <= 2


def test_p3_goes_into_avif_still_or_animated():
    info, image = PngImagePlugin.PngInfo(), Image.new("RGB", (8, 8), (200, 100, 50))
    info.add(b"cICP", bytes([12, 13, 0, 1]))
    assert b"nclx\0\x0c\0\x0d" in converted(saved(np.asarray(image), "PNG", pnginfo=info), "avif").getvalue()
    data = saved(
        np.asarray(image), "PNG", pnginfo=info, save_all=True, append_images=[Image.new("RGB", (8, 8))]
    )
    assert np.abs(shown(converted(data, "avif")) - (215, 93, 31)).max() <= 3


def test_a_profile_that_a_format_cannot_hold_is_applied(crop):
    data = saved(crop, "PNG", icc_profile=colours.adobe_rgb())
    assert np.abs(shown(converted(data, "tga")) - shown(io.BytesIO(data))).max() <= 1


@pytest.mark.parametrize("alpha", [False, True])
def test_quality_counts_in_a_grey_avif(crop, alpha):
    data = saved(crop[..., :2] if alpha else crop[..., 0], "PNG")
    low, lossless = (converted(data, "avif", quality).getvalue() for quality in (30, None))
    assert len(low) < 0.7 * len(lossless)
    np.testing.assert_array_equal(imagecodecs.avif_decode(lossless), imagecodecs.png_decode(data))
    assert np.abs(imagecodecs.avif_decode(low) - imagecodecs.png_decode(data).astype(int)).mean() < 12


def test_a_deep_avif_animation_is_refused_for_being_one(crop):
    data = imagecodecs.avif_encode(np.stack([crop, crop]).astype("u2"), 50, bitspersample=12, speed=10)
    with pytest.raises(InputError, match="12 bits in an animation"):
        converted(data, "avif")


def test_reserved_code_points_go_into_avif_as_unspecified(crop):
    info = PngImagePlugin.PngInfo()
    info.add(b"cICP", bytes([36, 3, 0, 1]))
    assert b"nclx\0\2\0\2" in converted(saved(crop, "PNG", pnginfo=info), "avif").getvalue()


def test_an_avif_is_cropped_to_its_clean_aperture(crop):
    """No encoder at hand writes one, so it takes the place of a profile of the same length."""
    aperture = struct.pack(">8i", 20, 1, 10, 1, -16, 1, -11, 1)
    data = bytearray(imagecodecs.avif_encode(crop, 100, speed=10, iccprofile=bytes(28)))
    data = data.replace(b"colrprof" + bytes(28), b"clap" + aperture)
    names = [name for name, _ in boxes_in(find(data, b"meta", b"iprp", b"ipco"))]
    data[data.index(names.index(b"clap") + 1, data.index(b"ipma") + 15)] |= 0x80  # essential
    np.testing.assert_array_equal(read_image(bytes(data)).pixels, crop[4:14, 2:22])


def test_lossless_webp_keeps_the_colour_under_clear_pixels(tmp_path, crop):
    texture = np.dstack([crop, 0 * crop[..., 0]])
    write_image(tmp_path / "a.webp", texture)
    np.testing.assert_array_equal(cv2.imread(str(tmp_path / "a.webp"), -1)[..., [2, 1, 0, 3]], texture)


@pytest.mark.parametrize("world_file", [False, True])
@pytest.mark.parametrize("name", ["a.png", "a.gif", "a.bmp"])
def test_classes_keep_their_palette_on_a_map_or_by_request(tmp_path, enlarge, rng, world_file, name):
    mask = Image.fromarray(classes := rng.integers(0, 4, (6, 7), np.uint8))
    mask.putpalette(list(range(12)))
    mask.save(tmp_path / name, transparency=2)
    if world_file:
        (tmp_path / "a.wld").write_text("30\n0\n0\n-30\n15\n-15\n")
    with Image.open(enlarge(tmp_path / name, model="bicubic" if world_file else "nearest")) as result:
        assert result.getpalette()[:12] == list(range(12))
        assert result.has_transparency_data == (name != "a.bmp")
        np.testing.assert_array_equal(result, classes.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("name", ["png", "tiff", "gif", "bmp"])
@pytest.mark.parametrize("kind", ["PNG", "TIFF", "GIF", "BMP"])
def test_a_mask_can_keep_its_palette(rng, kind, name):
    mask = Image.fromarray(rng.integers(0, 4, (6, 7), np.uint8))
    mask.putpalette(palette := rng.integers(0, 256, 12).tolist())
    mask.save(file := io.BytesIO(), kind)
    result = Image.open(converted(file.getvalue(), name, keep_palettes=True))
    np.testing.assert_array_equal(result, mask)
    assert result.getpalette()[:12] == palette
    np.testing.assert_array_equal(read_image(file.getvalue()).pixels, mask.convert("RGB"))
