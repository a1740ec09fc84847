"""Measuring noise and earlier JPEG codings, and when that is done."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

from psyco_numba.imaging.damage import WHITE_CHROMA, WHITE_LUMA, Damage
from psyco_numba.io import read_image
from psyco_numba.io.quantisers import pillow_damage
from psyco_numba.pipeline.diagnosis import describe, diagnose, measure
from psyco_numba.pipeline.options import Options

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def measured(image, header=None, **options):
    return measure([image], image.shape, header, dtype=image.dtype, **options)


def as_bytes(values):
    return values.round().clip(0, 255).astype(np.uint8)


def with_noise(image, sigma):
    return as_bytes(image + np.random.default_rng(1).normal(0, sigma, image.shape))


def coded(image, **settings):
    """The pixels of a JPEG, and what its header says."""
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", **settings)
    with Image.open(file) as picture:
        return np.asarray(picture), pillow_damage(picture)


@pytest.mark.parametrize(("sigma", "quality"), [(5, None), (10, None), (25, None), (10, 90), (15, 75)])
def test_noise_is_found_as_it_was_before_coding(photo, sigma, quality):
    image = with_noise(photo, sigma)
    found = measured(*coded(image, quality=quality)) if quality else measured(image)
    # The models are trained on being told 0.6 to 1.15 times the truth.
    assert 0.75 < found.noise / (WHITE_LUMA * sigma) < 1.15
    assert 0.6 < found.chroma_noise / (WHITE_CHROMA * sigma) < 1.15


def test_smooth_noise_is_measured_at_middle_frequencies(rng):
    blur, noise = 0.6, rng.normal(0, 10, (640, 640))
    found = measured(as_bytes(np.linspace(60, 180, 640) + gaussian_filter(noise, blur))).noise
    assert 0.75 < found / (10 * np.exp(-2 * (np.pi * blur / 4) ** 2)) < 1.15


def test_a_high_iso_speed_shows_the_grain_that_a_camera_smoothed(rng):
    sky = np.linspace(60, 180, 640)
    image = as_bytes(sky + gaussian_filter(rng.normal(0, 3, (640, 640)), 0.6))
    assert measured(image).noise == measured(image, Damage(iso=400)).noise == 0
    truth = 3 * np.exp(-2 * (np.pi * 0.6 / 4) ** 2)
    assert 0.75 < measured(image, Damage(iso=12800)).noise / truth < 1.15
    assert measured(as_bytes(np.tile(sky, (640, 1))), Damage(iso=12800)).noise == 0


def test_texture_passes_for_no_more_noise_than_the_iso_speed_explains(rng):
    sand = as_bytes(128 + gaussian_filter(rng.normal(0, 150, (256, 256)), 1))
    assert measured(sand, Damage(iso=3200)).noise == 2
    assert measured(sand.astype(np.uint16), Damage(iso=3200)).noise == 0


def found_in(data):
    picture = read_image(data)
    return measured(picture.pixels, picture.damage, channels=picture.channels)


@pytest.mark.parametrize(("quality", "step"), [(60, 14), (80, 5.5)])
@pytest.mark.parametrize("blur", [0, 1.5])
def test_an_avifs_step_is_found_from_its_size_however_plain_it_is(photo, quality, step, blur):
    image = Image.fromarray(gaussian_filter(photo, blur, axes=(0, 1)))
    image.save(file := io.BytesIO(), "AVIF", quality=quality, speed=8)
    found = found_in(file.getvalue())
    assert (found.subsampled, found.rate) == (True, 0)
    assert 0.5 < found.deblocked_step / step < 1.4


@pytest.mark.parametrize(
    "encode",
    [
        lambda image, level: imagecodecs.jpegxl_encode(image, level=level, effort=3),
        lambda image, level: imagecodecs.jpeg2k_encode(image, level=level // 2, reversible=False),
        lambda image, level: imagecodecs.avif_encode(image, level=level, speed=9),
    ],
)
def test_a_smaller_file_has_a_coarser_step(photo, encode):
    coarse, fine = (found_in(bytes(encode(photo, level))).deblocked_step for level in (56, 76))
    assert coarse > 1.5 * fine > 0


def test_a_lossless_page_in_few_bits_is_not_taken_for_a_coarse_one():
    image = Image.new("L", (400, 400), 255)
    ImageDraw.Draw(image).text((20, 20), "Lot 3,513.30\n\nSold by weight\n\nPaid in full", font_size=28)
    page = np.asarray(image)
    assert found_in(bytes(imagecodecs.jpeg2k_encode(page, reversible=True))) == Damage()
    # A grey AVIF's header does not say that it is lossless.
    smooth, bilevel = (
        imagecodecs.avif_encode(each, 100, speed=6) for each in (page, page // 128 * np.uint8(255))
    )
    assert found_in(bytes(bilevel)) == Damage()
    assert found_in(bytes(smooth)).deblocked_step < 4


def test_a_heic_tells_its_size_and_its_halved_chroma(root):
    header = read_image(root / "tests/io/data/turned.heic").damage
    assert header.rate > 0 and header.subsampled
    assert read_image(root / "tests/io/data/deep.heic").damage is None


@pytest.mark.parametrize("quality", [None, 95, 75, 30])
def test_clean_pictures_have_only_what_their_header_says(root, quality):
    for path in sorted((root / "data").glob("*.png")):
        image = np.asarray(Image.open(path).convert("RGB"))
        image, header = coded(image, quality=quality) if quality else (image, Damage())
        assert measured(image, header) == header, path.name


@pytest.mark.parametrize("period", [3.3, 4, 4.6, 5.2])
def test_a_weave_is_not_noise(period):
    threads = np.sin(2 * np.pi * np.arange(200) / period)
    assert measured(as_bytes(128 + 45 * np.outer(threads, threads))) == Damage()


def test_texture_that_fills_the_picture_is_not_noise(rng):
    frequencies = np.hypot(*np.meshgrid(np.fft.fftfreq(256), np.fft.fftfreq(256))) + 0.01
    texture = np.fft.ifft2(np.fft.fft2(rng.normal(size=(256, 256))) / frequencies).real
    assert measured(as_bytes(128 + 30 * texture / texture.std())) == Damage()


@pytest.mark.parametrize("zoom", [2, 3, 4, 6, 8])
@pytest.mark.parametrize("colours", [2, 8])
def test_pixel_art_is_clean(photo, zoom, colours):
    sprite = Image.fromarray(photo).resize((256 // zoom,) * 2).quantize(colours).convert("RGB")
    assert measured(np.asarray(sprite).repeat(zoom, 0).repeat(zoom, 1)) == Damage()


@pytest.mark.parametrize("crop", [(0, 0), (3, 5), (0, 4), (7, 1)])
@pytest.mark.parametrize("again", [None, 95])
def test_an_earlier_jpeg_is_found_at_any_offset(photo, crop, again):
    image, first = coded(photo, quality=60)
    image = image[crop[0] :, crop[1] :]
    found = measured(*coded(image, quality=again)) if again else measured(image, Damage())
    assert (found.grid, found.table, found.subsampled) == ((-crop[0] % 8, -crop[1] % 8), (), True)
    assert (found.step, found.chroma_step) == pytest.approx((first.step, first.chroma_step), rel=0.05)
    assert found.noise == 0


def test_an_earlier_jpeg_may_have_its_own_tables_and_whole_chroma(photo):
    assert measured(coded(photo, qtables=[[14] * 64] * 2)[0][2:]).step == 14
    assert not measured(coded(photo, quality=60, subsampling=0)[0][2:]).subsampled


def test_noise_is_found_under_an_earlier_jpeg(photo):
    found = measured(coded(with_noise(photo, 10), quality=85)[0][3:, 5:])
    assert found.step and 0.6 < found.noise / (WHITE_LUMA * 10) < 1.15


@pytest.mark.parametrize("kind", ["clipped", "transparent", "nodata", "nan"])
def test_areas_without_data_have_no_say(kind):
    image, options = with_noise(np.full((256, 256), 128), 8), {}
    image[:, :140] = 255 if kind == "clipped" else 77
    if kind == "transparent":
        image, options = (
            np.dstack([image, np.where(image == 77, 0, 255).astype(np.uint8)]),
            {"channels": "grey-alpha"},
        )
    elif kind == "nodata":
        options = {"nodata": 77}
    elif kind == "nan":
        image = np.where(image == 77, np.nan, image)
    assert measured(image, **options).noise == pytest.approx(8, rel=0.15)


@pytest.mark.parametrize(
    ("dtype", "gain", "offset"), [("uint16", 16, 0), ("float32", 1e-30, 0), ("float64", 1e-3, 1e9)]
)
def test_noise_is_in_the_images_units_and_the_least_of_its_bands(rng, dtype, gain, offset):
    bands = (100 + rng.normal(size=(200, 200, 3)) * [4, 9, 0]) * gain + offset
    assert measured(bands.astype(dtype)).noise == pytest.approx(4 * gain, rel=0.15)


@pytest.mark.parametrize("shape", [(1, 1), (7, 900), (16, 16), (17, 4000), (31, 33), (4000, 23), (40, 40)])
@pytest.mark.parametrize("header", [None, Damage(step=5, grid=(7, 7))])
def test_any_size_can_be_measured(shape, header):
    assert measured(np.zeros((*shape, 3), np.uint8), header) == (header or Damage())
    assert measured(np.full(shape, np.nan), header) == (header or Damage())
    assert measured(with_noise(np.full((*shape, 3), 128), 5), header).noise < 5


def test_strips_give_what_the_whole_does(photo, rng):
    image, header = coded(with_noise(np.tile(photo, (3, 2, 1)), 10), quality=90)
    strips = iter(np.split(image, np.sort(rng.integers(len(image), size=9))))
    assert measure(strips, image.shape, header, dtype=image.dtype) == measured(image, header) != header


@pytest.mark.parametrize(
    ("dtype", "count", "options", "asked"),
    [
        ("uint8", 3, {}, True),
        ("uint8", 1, {}, True),
        ("uint8", 5, {}, False),
        ("uint8", 3, {"channels": "bands"}, False),
        ("uint8", 3, {"model": "fast"}, False),
        ("uint16", 1, {}, False),
        ("uint16", 5, {"denoise": "auto"}, True),
    ],
)
def test_only_pictures_are_measured_unasked(dtype, count, options, asked):
    image, options = with_noise(np.full((128, 128, count), 128), 8).astype(dtype), Options(**options)
    strips = iter([image])
    found = diagnose(strips, image.shape, Damage(), options, dtype=dtype, channels=options.channels)
    assert (found != Damage(), not list(strips)) == (asked, asked)


def test_no_denoising_still_tells_of_the_jpeg(photo):
    image, header = coded(with_noise(photo, 10), quality=90)
    assert diagnose([image], image.shape, header, Options(denoise=0), dtype=image.dtype) == header


def test_findings_are_put_in_words():
    assert describe(None) == describe(Damage()) == ""
    assert (
        describe(Damage(step=9, table=(9,) * 64, noise=4.123))
        == "JPEG artefacts (step 9) and noise (sigma 4.1)"
    )
