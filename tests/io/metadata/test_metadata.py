"""Profiles, EXIF, XMP, IPTC and resolution, written and read back by Pillow."""

from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD, Base

import psyco_numba
from psyco_numba.io.formats.boxed.items import with_metadata
from psyco_numba.io.metadata import xmp
from psyco_numba.io.metadata.exif import Exif
from psyco_numba.io.metadata.tags import EXIF, MAKER_NOTE

SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".avif"]
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = """<x:xmpmeta xmlns:x="x" xmlns:tiff="t" xmlns:exif="e" xmlns:dc="d" xmlns:xmp="m" xmlns:hdrgm="h"
 tiff:Orientation="6" tiff:XResolution="300/1" tiff:YResolution='150/1' hdrgm:Version="1.0">
<exif:PixelXDimension>56</exif:PixelXDimension><dc:title>Tïtle</dc:title>
<xmp:Thumbnails><image>SECRET</image></xmp:Thumbnails></x:xmpmeta>""".encode()
IPTC = b"\x1c\x02\x78\x00\x07Caption"


def camera_exif(orientation=6):
    exif = Image.Exif()
    exif.update({Base.Orientation: orientation, Base.Artist: "Zoë ©".encode(), Base.ImageWidth: 56})
    exif.update({Base.XResolution: 300, Base.YResolution: 150, Base.ResolutionUnit: 2})
    exif.get_ifd(IFD.Exif).update(
        {Base.ExifImageWidth: 56, Base.ExifImageHeight: 40, Base.ISOSpeedRatings: 400}
    )
    exif.get_ifd(IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    return exif


@pytest.fixture
def camera(tmp_path, crop):
    """A JPEG that lies on its side, with a thumbnail after its EXIF directories."""
    resource = b"Photoshop 3.0\x008BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC
    Image.fromarray(crop).save(
        tmp_path / "a.jpg",
        exif=camera_exif().tobytes() + b"\xff\xd8\xffSECRET",
        icc_profile=ICC,
        xmp=XMP,
        comment="a remark",
        extra=b"\xff\xed" + (len(resource) + 2).to_bytes(2) + resource,
    )
    return tmp_path / "a.jpg"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_metadata_goes_into_each_format_and_out_again(camera, enlarge, tmp_path, suffix):
    once = enlarge(camera, suffix).rename(tmp_path / f"once{suffix}")
    for path, scale in ((once, 2), (enlarge(once, ".jpg"), 4)):
        with Image.open(path) as image:
            exif, packet = image.getexif(), image.info["xmp"]
            assert image.size == (40 * scale, 56 * scale)
            assert image.info["icc_profile"] == ICC
            assert exif.get(Base.Orientation, 1) == 1
            assert exif[Base.Artist].encode("latin-1").decode() == "Zoë ©"
            assert exif.get(Base.ImageWidth, image.width) == image.width
            assert exif.get_ifd(IFD.Exif).get(Base.ExifImageWidth, image.width) == image.width
            assert exif.get_ifd(IFD.Exif)[Base.ISOSpeedRatings] == 400
            assert exif.get_ifd(IFD.GPSInfo) == {ExifTags.GPS.GPSLatitudeRef: "N"}
            dpi = image.info.get("dpi") or (exif[Base.XResolution], exif[Base.YResolution])
            assert list(map(float, dpi)) == pytest.approx([150 * scale, 300 * scale], abs=0.1)
            if suffix in (".jpg", ".png", ".tif") and path.suffix == ".jpg":
                assert IptcImagePlugin.getiptcinfo(image)[2, 120] == b"Caption"
        root = ElementTree.fromstring(packet)
        sizes = {"{t}XResolution": f"{150 * scale}/1", "{t}YResolution": f"{300 * scale}/1"}
        assert root.attrib == {"{t}Orientation": "1", **sizes}
        assert [child.text for child in root] == [str(40 * scale), "Tïtle"]
        assert b"SECRET" not in path.read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_strip_leaves_only_colour_and_size(camera, enlarge, suffix):
    path = enlarge(camera, suffix, strip=True)
    assert not any(text in path.read_bytes() for text in (b"Zo\xc3", b"xmpmeta", b"Caption", b"a remark"))
    with Image.open(path) as image:
        assert (image.size, image.info["icc_profile"]) == ((80, 112), ICC)
        assert not image.getexif().get_ifd(IFD.GPSInfo)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_each_orientation_is_applied(tmp_path, enlarge, crop, orientation, suffix):
    exif = Image.Exif()
    exif[Base.Orientation] = orientation
    image = Image.fromarray(crop)
    image.save(tmp_path / f"a{suffix}", exif=exif)
    image.info["exif"] = exif.tobytes()
    upright = np.asarray(ImageOps.exif_transpose(image))
    with Image.open(enlarge(tmp_path / f"a{suffix}")) as result:
        np.testing.assert_array_equal(
            ImageOps.exif_transpose(result), psyco_numba.upscale(upright, model="bicubic")
        )


def test_what_a_format_leaves_out_is_reported(camera, tmp_path):
    report = psyco_numba.upscale_file(camera, tmp_path / "a.bmp", model="bicubic")
    assert report.notes == (
        "left out: thumbnail",
        "BMP cannot hold its EXIF, XMP, IPTC, comments",
    )
    again = psyco_numba.upscale_file(tmp_path / "a.bmp", tmp_path / "b.png", model="bicubic")
    with Image.open(again.destination) as image:
        assert image.info["icc_profile"] == ICC
        assert image.info["dpi"] == pytest.approx((600, 1200), abs=0.1)


def test_png_keeps_its_colour_chunks_and_text(tmp_path, enlarge, crop):
    info = PngImagePlugin.PngInfo()
    info.add(b"gAMA", (100_000).to_bytes(4))
    info.add(b"cICP", bytes([9, 16, 0, 1]))
    info.add_text("Title", "Tïtle", zip=True)
    record = camera_exif(1).tobytes()
    info.add_text("Raw profile type exif", f"\nexif\n{len(record)}\n{record.hex()}\n", zip=True)
    Image.fromarray(crop).save(tmp_path / "a.png", pnginfo=info)
    with Image.open(enlarge(tmp_path / "a.png")) as image:
        assert (image.info["gamma"], image.text) == (1, {"Title": "Tïtle"})
        assert image.getexif().get_ifd(IFD.Exif)[Base.ExifImageWidth] == 112
    avif = enlarge(tmp_path / "a.png", ".avif").rename(tmp_path / "b.avif")
    assert b"nclx\0\x09\0\x10" in avif.read_bytes()
    assert b"cICP\x09\x10\0\1" in enlarge(avif, ".png").read_bytes()
    with pytest.raises(psyco_numba.InputError, match="HDR"):
        enlarge(avif, ".jpg")


def test_a_deep_avif_with_alpha_holds_metadata(tmp_path, enlarge, crop):
    pixels = np.dstack([crop, crop[..., 0]]).astype(np.uint16) * 4
    data = imagecodecs.avif_encode(pixels, 100, bitspersample=10, speed=10, iccprofile=ICC)
    data = with_metadata(data, camera_exif(1).tobytes()[6:], XMP)
    np.testing.assert_array_equal(imagecodecs.avif_decode(data), pixels)
    (tmp_path / "a.avif").write_bytes(data)
    with Image.open(enlarge(tmp_path / "a.avif")) as image:
        assert (image.mode, image.info["icc_profile"], image.getexif()[Base.XResolution]) == (
            "RGBA",
            ICC,
            600,
        )


@pytest.mark.parametrize("order", "<>")
def test_a_maker_note_stays_where_it_was_unless_it_holds_a_preview(order):
    for note, kept in ((b"offsets count from the header", True), (b"a preview: \xff\xd8\xff", False)):
        exif = camera_exif()
        exif.endian = order
        exif.get_ifd(IFD.Exif)[Base.MakerNote] = note
        before = exif.tobytes()[6:]
        after = Exif.parse(before).resized((80, 112), 2, 2).record()
        assert after.find(note) == (before.find(note) if kept else -1)
        assert (MAKER_NOTE in Exif.parse(after).directories[EXIF]) == kept
        exif = Image.Exif()
        exif.load(after)
        assert exif.get_ifd(IFD.Exif)[Base.ExifImageHeight] == 80


@pytest.mark.parametrize(
    ("length", "name", "kept"), [(9, "b.jpg", True), (9, "b.tif", False), (70_000, "b.jpg", False)]
)
def test_a_maker_note_is_kept_or_named(tmp_path, crop, length, name, kept):
    exif = camera_exif()
    exif.get_ifd(IFD.Exif)[Base.MakerNote] = note = b"#" * length
    Image.fromarray(crop).save(tmp_path / "a.png", exif=exif.tobytes())
    report = psyco_numba.upscale_file(tmp_path / "a.png", tmp_path / name, model="bicubic")
    assert (note in report.destination.read_bytes(), "maker note" in str(report.notes)) == (kept, not kept)


def test_a_panorama_keeps_its_field_of_view():
    packet = (
        b'<a GPano:FullPanoWidthPixels="4000" GPano:CroppedAreaTopPixels="10" GPano:PoseHeadingDegrees="9"/>'
    )
    assert xmp.resized(packet, (1, 1), 3, 2) == packet.replace(b"4000", b"8000").replace(b"10", b"30")


def test_xmp_too_long_for_a_jpeg_is_refused_before_computing(tmp_path, enlarge, crop):
    Image.fromarray(crop).save(tmp_path / "a.webp", xmp=b"<a>" + b"x" * 70_000 + b"</a>")
    with pytest.raises(psyco_numba.InputError, match=r"XMP.*--strip"):
        enlarge(tmp_path / "a.webp", ".jpg", progress=lambda share: share and pytest.fail("it began"))


def test_a_phone_photo_gives_its_main_image_alone(tmp_path, crop):
    Image.fromarray(crop).save(
        tmp_path / "a.jpg", "MPO", save_all=True, append_images=[Image.new("L", (9, 9))]
    )
    with (tmp_path / "a.jpg").open("ab") as file:
        file.write(b"\0\0\0\x18ftypmp42 a motion clip")
    report = psyco_numba.upscale_file(tmp_path / "a.jpg", model="bicubic")
    assert "gain map" in report.notes[0]
    assert b"motion" not in report.destination.read_bytes()
    with Image.open(report.destination) as image:
        assert (image.format, image.size) == ("JPEG", (112, 80))


def test_strip_keeps_a_cameras_word_for_adobe_rgb(tmp_path, enlarge, crop):
    exif = camera_exif()
    exif.get_ifd(IFD.Exif).update({Base.ColorSpace: 0xFFFF, IFD.Interop: {1: "R03"}})
    Image.fromarray(crop).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(enlarge(tmp_path / "a.jpg", strip=True)) as image:
        assert image.getexif().get_ifd(IFD.Interop) == {1: "R03"}
        assert Base.Artist not in image.getexif()
