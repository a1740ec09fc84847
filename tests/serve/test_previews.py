"""What the page is shown is what it downloads."""

import json
import zipfile
from io import BytesIO

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from psyco_numba.serve import previews


def stored(client, data, name=""):
    answer = client.post("/files", params={"name": name}, content=data)
    assert answer.status_code == 201, answer.text
    return answer.json()


def shown(client, data, **region):
    file = stored(client, data)
    region = {"left": 0, "top": 0, "right": file["width"], "bottom": file["height"]} | region
    return Image.open(BytesIO(client.get(f"/files/{file['id']}/pixels", params=region).content))


def tiff(pixels, **options):
    tifffile.imwrite(file := BytesIO(), pixels, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "query",
    [
        {},
        {"format": "png", "denoise": 6, "sharpen": 1},
        {"format": "png", "scale": 1},
        {"scale": 1.7, "quality": 40},
    ],
)
def test_a_preview_is_that_region_of_the_download(client, photo, encode, decode, rng, query):
    noisy = (photo + rng.normal(0, 6, photo.shape)).clip(0, 255).astype(np.uint8)
    id = stored(client, encode(noisy, "JPEG", quality=80))["id"]
    result = json.loads(client.post("/jobs/upscale", params={"file": id, **query}).text.splitlines()[-1])[
        "result"
    ]
    whole = decode(client.get(f"/files/{result['id']}").content)
    plan = client.get(f"/files/{id}/plan", params=query).json()
    assert (plan["height"], plan["width"]) == whole.shape[:2]
    assert "JPEG" in plan["findings"]
    left, top = map(int, 16 * rng.integers(8, 12, 2))
    region = {"left": left, "top": top, "right": plan["width"], "bottom": top + 48}
    part = decode(client.get(f"/files/{id}/preview", params=query | region).content)
    np.testing.assert_array_equal(part, whole[top : top + 48, left:])


def test_a_preview_is_bounded(client, jpeg, monkeypatch):
    path = f"/files/{stored(client, jpeg)['id']}/preview?model=nearest&left=0&top=0"
    monkeypatch.setattr(previews, "_MOST_INPUT", 1000)
    statuses = [client.get(f"{path}&right={side}&bottom={side}").status_code for side in (32, 160, 0, 161)]
    assert statuses == [200, 413, 400, 400]


def test_few_pictures_stay_decoded_and_the_rest_are_decoded_again(client, jpeg, monkeypatch):
    monkeypatch.setattr(previews, "_HELD_BYTES", 50_000)
    ids = [stored(client, jpeg)["id"] for _ in range(3)]
    assert client.get(f"/files/{ids[0]}/plan").json()["width"] == 192
    assert list(client.service.previews._held) == [ids[2], ids[0]]


def test_deep_inverted_and_inked_pictures_look_as_they_should(client, photo):
    crop = photo[:40, :50]
    np.testing.assert_array_equal(shown(client, tiff(crop * np.uint16(257))), crop)
    np.testing.assert_array_equal(
        shown(client, tiff(255 - crop[..., 0], photometric="miniswhite")), crop[..., 0]
    )
    inks = np.asarray(Image.fromarray(crop).convert("CMYK"))
    np.testing.assert_array_equal(shown(client, tiff(inks, photometric="separated")), crop)


def test_measurements_are_stretched_and_their_holes_are_clear(client):
    heights = np.linspace(-50, 3000, 1600, dtype=np.float32).reshape(40, 40)
    heights[20, 20] = np.nan
    grey, alpha = np.moveaxis(np.asarray(shown(client, tiff(heights))), 2, 0)
    assert (grey[0, 0], grey[10, 0], grey[-1, -1]) == (0, 64, 255)
    assert np.argwhere(alpha < 255).tolist() == [[20, 20]]


def test_a_view_is_upright_and_reduced_and_keeps_only_the_colour_profile(client, photo, encode):
    icc, exif = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), Image.Exif()
    exif[274] = 6
    image = shown(client, encode(photo[:50, :90], icc_profile=icc, exif=exif), shrink=4)
    np.testing.assert_array_equal(image, Image.fromarray(np.rot90(photo[:50, :90], -1)).reduce(4))
    assert (image.info["icc_profile"], dict(image.getexif())) == (icc, {})


def test_an_archive_keeps_every_file_under_a_harmless_name(client, jpeg):
    ids = [stored(client, jpeg, name)["id"] for name in ("a.jpg", "A.JPG", "..\\..\\a.jpg", "C:b\n.jpg")]
    with zipfile.ZipFile(BytesIO(client.get("/archive", params={"file": ids}).content)) as archive:
        assert archive.namelist() == ["a.jpg", "A (2).JPG", "a (3).jpg", "C_b_.jpg"]
        assert {archive.read(name) for name in archive.namelist()} == {jpeg}
