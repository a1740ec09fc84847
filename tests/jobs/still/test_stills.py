"""What a still is told, its sizes, progress, previews and bytes."""

import io
import json
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image, ImageSequence

import psyco_numba
from psyco_numba.cli import main
from psyco_numba.errors import LimitError
from psyco_numba.io import document, limits
from psyco_numba.io.formats.tiff import writer as tiff_writer
from psyco_numba.jobs.options import FileOptions
from psyco_numba.jobs.still import enlarging
from psyco_numba.jobs.still.preview import open_preview
from psyco_numba.pipeline import diagnosis, regions

RESTORING = "photo-fast"


@pytest.fixture
def noisy(photo, rng):
    return np.clip(photo[:160, :144] + rng.normal(0, 12, (160, 144, 3)), 0, 255).astype(np.uint8)


def encoded(pixels, format, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def pixels_of(source):
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        return np.asarray(image)


def restored(data, **options):
    return psyco_numba.upscale_file(data, **{"model": RESTORING, "format": "png"} | options)


def test_the_report_says_what_was_found(psyco_cli, album, noisy):
    Path("n.jpg").write_bytes(encoded(noisy, "JPEG", quality=90))
    status, out, err = psyco_cli("upscale", "n.jpg", "-m", RESTORING, "--json")
    (report,) = json.loads(out)
    assert (status, report["destination"], report["format"], report["size"]) == (
        0,
        "n_x2.jpg",
        "jpeg",
        [320, 288],
    )
    (found,) = report["findings"]
    assert ("JPEG" in found, "noise" in found, f"n.jpg: found {found}" in err) == (True, True, True)
    assert "noise" not in restored(Path("n.jpg").read_bytes(), denoise=0).findings[0]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_cameras_high_iso_speed_reaches_the_measurement(rng, format):
    grainy, results = rng.normal(120, 1.8, (96, 96)).round().astype(np.uint8), {}
    for iso in 100, 6400:
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.ISOSpeedRatings] = iso
        data = encoded(grainy, format, exif=exif.tobytes(), quality=98)
        results[iso] = pixels_of(restored(data, format="png").data)
        image = psyco_numba.upscale_image(Image.open(io.BytesIO(data)), model=RESTORING)
        np.testing.assert_array_equal(image, results[iso])
    assert results[6400].std() < 0.6 * results[100].std()


def test_the_strengths_reach_the_model_and_the_stamp(album, noisy):
    Path("n.png").write_bytes(encoded(noisy, "PNG"))
    roughness = {}
    for name, options in {"auto": {}, "kept": {"denoise": 0}, "sharp": {"denoise": 0, "sharpen": 1}}.items():
        if roughness:
            with pytest.raises(psyco_numba.InputError, match="conflict"):
                psyco_numba.upscale_file("n.png", model=RESTORING, **options)
        result = psyco_numba.upscale_file("n.png", model=RESTORING, overwrite=True, **options).destination
        roughness[name] = np.diff(pixels_of(result).astype(int), axis=1).std()
    assert roughness["auto"] < roughness["kept"] < roughness["sharp"]


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"deep": True}])
def test_a_measurement_is_denoised_only_on_request(noisy, options):
    counts = noisy[..., 1].astype(np.uint16 if options.pop("deep", False) else np.uint8)
    tifffile.imwrite(file := io.BytesIO(), counts, **options)
    assert restored(file.getvalue(), format="tiff").findings == ()
    assert "noise" in restored(file.getvalue(), format="tiff", denoise="auto").findings[0]


def test_a_streamed_file_equals_one_in_memory(noisy, monkeypatch):
    tifffile.imwrite(file := io.BytesIO(), noisy, rowsperstrip=13, compression="zlib")
    whole = restored(file.getvalue(), format="tiff")
    monkeypatch.setattr(document, "_STREAMED_BYTES", 0)
    monkeypatch.setattr(enlarging, "_STRIP_BYTES", 0)
    monkeypatch.setattr(tiff_writer, "_TILE", 48)
    shares = []
    streamed = restored(file.getvalue(), format="tiff", progress=shares.append)
    assert (streamed.findings, len(set(shares)) > 6) == (whole.findings, True)
    assert "noise" in whole.findings[0]
    np.testing.assert_array_equal(*(tifffile.imread(io.BytesIO(each.data)) for each in (whole, streamed)))


def test_a_still_part_of_an_animation_does_not_flicker(noisy, photo):
    second = np.vstack([noisy[:70], photo[70:160, :144]])  # alone, it would measure as less noisy
    data = encoded(noisy, "PNG", save_all=True, append_images=[Image.fromarray(second)])
    with Image.open(io.BytesIO(restored(data).data)) as result:
        first, last = (np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(result))
    np.testing.assert_array_equal(first[:40], last[:40])
    assert not np.array_equal(pixels_of(restored(encoded(second, "PNG")).data)[:40], last[:40])


def test_scale_1_cleans_and_leaves_clean_input_alone(photo):
    clean = photo[:96, 64:160]
    np.testing.assert_array_equal(pixels_of(restored(encoded(clean, "PNG"), scale=1, denoise=0).data), clean)
    data = encoded(clean, "JPEG", quality=30)
    before, after = (
        np.square(pixels_of(each) - clean.astype(int)).mean() for each in (data, restored(data, scale=1).data)
    )
    assert after < before


def test_a_model_for_clean_input_points_to_photo_once(psyco_cli, album):
    Path("in/d.jpg").write_bytes(Path("in/b.JPG").read_bytes())
    assert psyco_cli("upscale", "in", "-m", "fast").err.count("-m photo") == 1
    assert "photo" not in psyco_cli("upscale", "in/sub", "-m", "fast").err


def test_bands_keep_the_colour_under_alpha_0(photo):
    texture = np.dstack([photo[:20, :30], np.tile((np.arange(30) < 9).astype(np.uint8) * 255, (20, 1))])
    result = pixels_of(
        psyco_numba.upscale_file(encoded(texture, "PNG"), model="bicubic", channels="bands").data
    )
    np.testing.assert_array_equal(
        result[..., :3], psyco_numba.upscale(photo[:20, :30], model="bicubic", channels="bands")
    )


@pytest.mark.parametrize(
    ("arguments", "name", "size", "dpi"),
    [
        ("--fit 90x90", "a_90x90.png", (90, 60), None),
        ("--fit 900x50 -f jpg", "a_900x50.jpg", (75, 50), None),
        ("--print 1x1.5in --dpi 100", "a_1x1.5in.png", (150, 100), 100),
        ("--print 12.7x25.4mm -f jpg", "a_12.7x25.4mm.jpg", (225, 150), 300),
        ("--print 1x1in --dpi 60 -f tiff", "a_1x1in.tif", (60, 40), 60),
    ],
)
def test_a_box_or_a_print_size(run, arguments, name, size, dpi):
    assert run("in/a.png", *arguments.split()).out == f"{Path('in', name)}\n"
    with Image.open(Path("in", name)) as image:
        assert (image.size, image.info.get("dpi")) == (size, dpi and pytest.approx((dpi, dpi), abs=0.02))


def test_a_fax_is_printed_in_its_true_shape(photo):
    fax = encoded(photo[:10, :20, 0], "TIFF", dpi=(200, 100))
    assert psyco_numba.upscale_file(fax, print_size="1x2in", dpi=50, model="bicubic").size == (50, 50)


def test_a_batch_passes_through_what_is_large_enough(run, photo):
    large = encoded(photo[:100, :120], "JPEG")
    Path("in/large.jpg").write_bytes(large)
    for output, name in ((["-o", "out"], "out/large.jpg"), ([], "in/large_60x60.jpg")):
        status, _, err = run("in", "--fit", "60x60", *output)
        assert (status, "already large enough" in err, Path(name).read_bytes()) == (0, True, large)
        assert "3 skipped" in run("in", "--fit", "60x60", *output).err
    assert run("in", "--width", "60", "-f", "png", "-o", "png").status == 0
    np.testing.assert_array_equal(pixels_of("png/large.png"), pixels_of(large))
    status, _, err = run("in/large.jpg", "--fit", "50x50")
    assert (status, "not an enlargement" in err) == (1, True)


@pytest.mark.parametrize(
    ("name", "options"), [("a.webp", {}), ("a.avif", {"speed": 10}), ("a.tif", {"compression": "jpeg"})]
)
def test_a_large_lossy_file_is_stripped_without_more_loss(run, photo, name, options):
    Path("large").mkdir()
    Image.fromarray(photo[:64, :64]).save(Path("large", name), **options)
    assert run("large", "--fit", "60x60", "--strip", "-o", "out").status == 0
    np.testing.assert_array_equal(pixels_of(f"out/{name}"), pixels_of(f"large/{name}"))


@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("CMYK", False)])
def test_a_large_jpeg_is_stripped_or_tagged_without_loss(run, photo, mode, progressive):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x013B: "secret", 0x011A: 72, 0x011B: 72})
    picture = Image.fromarray(photo[:100, :120]).convert(mode)
    picture.save("in/large.jpg", exif=exif, comment="secret", progressive=progressive)
    for output, strip in (("tagged", []), ("stripped", ["--strip"])):
        assert run("in", "--print", "1x2in", "--dpi", "50", "-o", output, *strip).status == 0
        with Image.open(path := Path(output, "large.jpg")) as result:
            np.testing.assert_array_equal(result, pixels_of("in/large.jpg"))
            assert (result.info["dpi"], result.getexif()[0x0112]) == ((100, 100), 6)
        assert path.read_bytes().count(b"secret") == (0 if strip else 2)


def test_a_format_that_is_not_written_becomes_one_that_loses_nothing(run, photo):
    Image.fromarray(photo[:32, :32]).save("icon.ico", sizes=[(32, 32)])
    status, out, err = run("icon.ico")
    assert (status, out, "ICO is read but not written: the result is PNG" in err) == (
        0,
        "icon_x2.png\n",
        True,
    )


def test_a_result_that_cannot_fit_in_memory_is_refused_at_once(photo, monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 2**30)
    with pytest.raises(LimitError, match="upscaling it would take"):
        psyco_numba.upscale_file(encoded(photo, "PNG"), scale=100, progress=pytest.fail)


def test_a_damaged_file_is_not_passed_through(run, photo):
    Path("in/large.png").write_bytes(encoded(photo, "PNG")[:50_000])
    assert (run("in", "--fit", "60x60", "-o", "out").status, Path("out/large.png").exists()) == (1, False)


def test_progress_moves_within_a_still_and_can_cancel_it(album, photo, monkeypatch):
    Image.fromarray(photo).save("p.png")
    monkeypatch.setattr(regions, "_TILE_BYTES", 100_000)
    shares = []
    report = psyco_numba.upscale_file("p.png", "whole.png", model="bicubic", progress=shares.append)
    assert (shares[0], shares[-1], sorted(shares)) == (0, 1, shares)
    assert max(np.diff(shares)) < 0.2
    np.testing.assert_array_equal(pixels_of(report.destination), psyco_numba.upscale(photo, model="bicubic"))

    def cancel(share):
        if share > 0.4:
            shares.append(share)
            raise KeyboardInterrupt

    before, threads = set(Path().iterdir()), threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        psyco_numba.upscale_file("p.png", model="bicubic", progress=cancel)
    assert (shares[-1] < 0.6, set(Path().iterdir()), threading.active_count()) == (True, before, threads)


def test_a_preview_is_a_part_of_the_file_and_measures_once(noisy, monkeypatch):
    data, calls, measure = encoded(noisy, "JPEG", quality=80), [], diagnosis.measure
    monkeypatch.setattr(
        diagnosis, "measure", lambda *given, **named: calls.append(1) or measure(*given, **named)
    )
    first = open_preview(data, FileOptions(model=RESTORING))
    settings = {"model": RESTORING, "scale": 1.7, "sharpen": 0.5, "format": "png"}
    preview = first.with_options(FileOptions(**settings))
    assert len(calls) == 1
    report = psyco_numba.upscale_file(data, **settings)
    assert (preview.size, (preview.finding,)) == (report.size, report.findings)
    region = preview.region(slice(201, 250), slice(33, 90)).pixels()
    np.testing.assert_array_equal(region, pixels_of(report.data)[201:250, 33:90])


def test_bytes_and_streams_in_and_out(photo):
    data = encoded(photo[:20, :30], "WEBP", lossless=True)
    report = psyco_numba.upscale_file(data, model="bicubic")
    assert (report.format, report.destination, pixels_of(report.data).shape) == ("webp", None, (40, 60, 3))
    source = io.BytesIO(b"head" + data)
    source.seek(4)
    psyco_numba.upscale_file(source, target := io.BytesIO(), model="bicubic")
    assert target.getvalue() == report.data
    with pytest.raises(LimitError, match="limit of 2,399"):
        psyco_numba.upscale_file(data, max_result_pixels=2399)


def test_a_name_that_standard_output_cannot_encode(album, monkeypatch):
    Path("in/a.png").rename("写真.png")
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main(["upscale", "写真.png", "-m", "bicubic"]) == 0
    assert pipe.buffer.getvalue().strip() == rb"\u5199\u771f_x2.png"
