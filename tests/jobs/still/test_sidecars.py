"""World files, RPCs and .aux.xml keep a map in its place. Each test follows points, not formulas."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import psyco_numba

WORLD = "2.5\n0.25\n-0.5\n-3\n500000.5\n4100000\n"
SPOT = 5, 2
"""The x and y of the one bright pixel, as stored."""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_map()


def save_map(orientation=1, name="a.png"):
    image, exif = Image.new("L", (9, 6)), Image.Exif()
    image.putpixel(SPOT, 255)
    exif[0x0112] = orientation
    image.save(name, exif=exif)


def enlarge(destination="b.png", **options):
    return psyco_numba.upscale_file("a.png", destination, **{"scale": 3, "model": "nearest"} | options)


def spot_in(path):
    """The centre of the bright pixels, counted from the first pixel's centre."""
    with Image.open(path) as image:
        return np.argwhere(np.asarray(image)).mean(axis=0)[::-1]


def ground(world, x, y):
    return (x, y, 1) @ np.array(world.split(), float).reshape(3, 2)


def numbers(element):
    return np.array([item.text for item in element], float)


def doubles(name, values):
    return f"<{name}>{''.join(f'<Double>{value}</Double>' for value in values)}</{name}>"


def esri(sources, coefficients=""):
    return (
        '<PAMDataset><Metadata domain="xml:ESRI" format="xml">'
        '<GeodataXform xsi:type="typens:PolynomialXform" '
        'xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" '
        'xmlns:typens="http://www.esri.com/schemas/ArcGIS/10.3">'
        f"{coefficients}{doubles('SourceGCPs', sources)}{doubles('TargetGCPs', [7, 8])}"
        "</GeodataXform></Metadata></PAMDataset>"
    )


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_placing_follows_a_turned_image(orientation):
    save_map(orientation)
    Path("a.pgw").write_text(WORLD)
    Path("a.png.aux.xml").write_text(
        "<PAMDataset><GeoTransform>100, 2, 0.5, 900, 0.25, -3</GeoTransform>"
        f'<GCPList><GCP Pixel="{SPOT[0] + 0.5}" Line="{SPOT[1] + 0.5}" X="1" Y="2"/></GCPList></PAMDataset>'
    )
    enlarge(scale=None, size=(18, 36))
    x, y = spot_in("b.png")
    np.testing.assert_allclose(
        ground(Path("b.pgw").read_text(), x, y), ground(WORLD, *SPOT), atol=1e-6, rtol=0
    )
    root = ElementTree.parse("b.png.aux.xml")
    transform = np.array(root.findtext("GeoTransform").split(","), float).reshape(2, 3)
    np.testing.assert_allclose(transform @ (1, x + 0.5, y + 0.5), [100 + 11 + 1.25, 900 + 1.375 - 7.5])
    point = root.find("GCPList/GCP")
    np.testing.assert_allclose([float(point.get("Pixel")), float(point.get("Line"))], [x + 0.5, y + 0.5])


@pytest.mark.parametrize("orientation", [1, 6])
def test_esris_warp_from_pixels_follows_them(orientation):
    save_map(orientation)
    forward = np.array([[100, 2, 0.5], [900, 0.25, 3]])
    inverse = np.linalg.inv(np.vstack([(1, 0, 0), forward]))[1:]
    names = "CoeffX", "CoeffY", "InverseCoeffX", "InverseCoeffY"
    coefficients = "".join(map(doubles, names, [*forward, *inverse]))
    Path("a.png.aux.xml").write_text(esri([SPOT[0] + 0.5, -SPOT[1] - 0.5], coefficients))
    assert enlarge().notes == ()
    (x, y), root = spot_in("b.png"), ElementTree.parse("b.png.aux.xml")
    np.testing.assert_allclose(numbers(root.find(".//SourceGCPs")), [x + 0.5, -y - 0.5])
    new, place = (
        np.array([numbers(root.find(f".//{name}")) for name in names]),
        forward @ (1, SPOT[0], -SPOT[1]),
    )
    np.testing.assert_allclose(new[:2] @ (1, x, -y), place)
    np.testing.assert_allclose(new[2:] @ (1, *place), (x, -y))
    assert "xmlns:typens=" in Path("b.png.aux.xml").read_text()  # ArcGIS needs it, though no name uses it


def test_esris_warp_from_inches_is_unchanged():
    Path("a.png.aux.xml").write_text(esri([1.5, 2.25]))
    enlarge()
    assert numbers(ElementTree.parse("b.png.aux.xml").find(".//SourceGCPs")).tolist() == [1.5, 2.25]


RPCS = {
    "a.RPB": "BEGIN_GROUP = IMAGE\n\tlineOffset = 2;\n\tsampOffset = 5;\n\tlatOffset = 40.5;\n"
    "\tlineScale = 3;\n\tsampScale = 4.5;\nEND_GROUP = IMAGE\n",
    "a_rpc.txt": "LINE_OFF: +000002.00 pixels\r\nSAMP_OFF: +000005.00 pixels\r\nLAT_OFF: 40.5 degrees\r\n"
    "LINE_SCALE: 3 pixels\r\nSAMP_SCALE: 4.5 pixels\r\n",
    "a.png.aux.xml": '<PAMDataset><Metadata domain="RPC"><MDI key="LINE_OFF">2</MDI>'
    '<MDI key="SAMP_OFF">5</MDI><MDI key="LAT_OFF">40.5</MDI>'
    '<MDI key="LINE_SCALE">3</MDI><MDI key="SAMP_SCALE">4.5</MDI></Metadata></PAMDataset>',
}


@pytest.mark.parametrize("name", RPCS)
def test_rpcs_follow_the_pixels_or_are_named(name):
    Path(name).write_bytes(RPCS[name].encode())
    enlarge(scale=None, size=(18, 36), strip=True)
    (written,) = set(Path().glob("b*")) - {Path("b.png")}
    x, y = spot_in("b.png")
    assert list(map(float, re.findall(r"\d+\.?\d*", written.read_text()))) == [y, x, 40.5, 9, 18]
    save_map(6)
    assert "RPC" in enlarge("c.png").notes[0]
    assert not any("LINE_OFF" in path.read_text("latin-1").upper() for path in Path().glob("c*"))


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL")
def test_gdal_finds_the_same_corners():
    def corners(name):
        info = subprocess.run(["gdalinfo", "-json", name], capture_output=True, check=True)
        return sorted(json.loads(info.stdout)["cornerCoordinates"].values())

    save_map(7)
    Path("a.pgw").write_text(WORLD)
    enlarge(scale=2.5)
    np.testing.assert_allclose(corners("b.png"), corners("a.png"), atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + WORLD,
        WORLD.replace("\n", "\r\n\r\n"),
        WORLD.replace(".", ","),
        WORLD.replace("\n", "  # a remark\n") + "made by a scanner\n",
        WORLD.replace("\n", " "),
        WORLD.replace("2.5", "+2.5000E+000"),
    ],
)
def test_a_world_file_as_people_save_it(text):
    Path("a.PGW").write_bytes(text.encode())
    enlarge()
    np.testing.assert_allclose(
        ground(Path("b.pgw").read_text(), *spot_in("b.png")), ground(WORLD, *SPOT), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.pgw", WORLD.replace("4100000", "4,100"), "'4,100' is not a plain number"),
        ("a.pgw", WORLD.replace("4100000", "nan"), "'nan' is not a plain number"),
        ("a.pgw", "1\n2\n", "not six"),
        ("a.png.aux.xml", "<PAMDataset>", "damaged"),
        ("a.RPB", "lineOffset = 2;", "line and sample"),
        ("a.tab", "", "describes the original"),
        ("a.png.msk", "", "describes the original"),
        ("a.xmp", "", "describes the original"),
    ],
)
def test_a_sidecar_that_cannot_follow_is_named_and_costs_nothing_else(name, text, cause):
    Path(name).write_text(text)
    (note,) = enlarge().notes
    assert (note.startswith(f"{name} is left out"), cause in note) == (True, True)
    assert [path.name for path in Path().glob("b*")] == ["b.png"]


def test_stale_sidecars_go_with_the_output_that_they_described():
    for name in ("a.pgw", "a.prj", "b.png.ovr"):
        Path(name).write_text(WORLD)
    with pytest.raises(psyco_numba.InputError, match=r"b\.png\.ovr already exists"):
        enlarge()
    enlarge(overwrite=True)
    assert sorted(path.name for path in Path().glob("b*")) == ["b.pgw", "b.png", "b.prj"]
    for name in ("a.pgw", "a.prj"):
        Path(name).unlink()
    Path("b.shp").touch()  # which the .prj now serves as well
    enlarge(overwrite=True)
    assert sorted(path.name for path in Path().glob("b*")) == ["b.png", "b.prj", "b.shp"]


def test_strip_keeps_only_what_is_allowed():
    Path("a.png.aux.xml").write_text(
        '<PAMDataset><!-- secret --><SRS>EPSG:4326</SRS><Metadata><MDI key="EXIF_GPSLatitude">secret</MDI>'
        '<MDI key="AREA_OR_POINT">Area</MDI></Metadata><Metadata domain="xml:XMP"><x>secret</x></Metadata>'
        '<GCPList><GCP Id="1" Info="secret" Pixel="0" Line="0"/></GCPList><Unknown>secret</Unknown>'
        '<PAMRasterBand band="1"><Description>secret</Description><Scale>0.1</Scale>'
        '<Metadata><MDI key="OWNER">secret</MDI></Metadata></PAMRasterBand></PAMDataset>'
    )
    enlarge("kept.png")
    enlarge(strip=True)
    assert Path("kept.png.aux.xml").read_text().count("secret") == 6
    text = Path("b.png.aux.xml").read_text()
    assert [word in text for word in ("secret", "EPSG:4326", "AREA_OR_POINT", "0.1", "GCP ")] == [
        False,
        *[True] * 4,
    ]


@pytest.mark.parametrize(
    "item", ["<NoDataValue>255</NoDataValue>", "<CategoryNames><Category/></CategoryNames>"]
)
def test_values_that_the_aux_xml_gives_a_meaning_are_not_blended(item):
    Path("a.png.aux.xml").write_text(
        f'<PAMDataset><PAMRasterBand band="1">{item}</PAMRasterBand></PAMDataset>'
    )
    enlarge(model="bicubic")
    with Image.open("b.png") as image:
        assert sorted(image.getcolors()) == [(9, 255), (477, 0)]


def test_a_paletted_map_keeps_its_classes():
    classes = Image.fromarray(np.arange(54, dtype=np.uint8).reshape(6, 9) % 4)
    classes.putpalette([0, 0, 255, 0, 200, 0, 255, 0, 0, 9, 9, 9])
    classes.save("a.png")
    Path("a.pgw").write_text(WORLD)
    assert "classes" in enlarge(model="photo").notes[0]
    with Image.open("b.png") as result:
        assert (result.mode, result.getpalette()[:12]) == ("P", classes.getpalette())
        np.testing.assert_array_equal(result, np.kron(classes, np.ones((3, 3))))
