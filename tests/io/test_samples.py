"""The files in ../shared/formats, with input and output decoded by another library than the product's.

That is FFmpeg for PNG and JPEG, Pillow's libtiff for TIFF, and OpenCV for WebP, AVIF and GIF.
PSYCO_ALL_SAMPLES=1 adds the few large files, which would otherwise take most of the suite's time.
"""

import os

import av
import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, ImageSequence

EVERYTHING = bool(os.environ.get("PSYCO_ALL_SAMPLES"))


def by_ffmpeg(path):
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
    deep = frames[0].format.components[0].bits > 8
    arrays = [frame.to_ndarray(format="rgba64le" if deep else "rgba") for frame in frames]
    return [array / np.float32(65535 if deep else 255) for array in arrays]


def by_opencv(path):
    done, animation = cv2.imreadanimation(str(path))
    assert done
    codes = {3: cv2.COLOR_BGR2RGBA, 4: cv2.COLOR_BGRA2RGBA}
    return [cv2.cvtColor(frame, codes[frame.shape[2]]) / np.float32(255) for frame in animation.frames]


def by_pillow(path):
    with Image.open(path) as image:
        pages = [ImageOps.exif_transpose(page) for page in ImageSequence.Iterator(image)]
    numeric = pages[0].mode.startswith(("I", "F"))
    return [
        np.atleast_3d(np.float32(page)) if numeric else np.float32(page.convert("RGBA")) / 255
        for page in pages
    ]


def by_blending(path):
    frames = imagecodecs.apng_decode(path.read_bytes()) / np.float32(65535)
    if path.parent.name == "pillow":  # it counts the stand-in for old viewers, and leaves a blend translucent
        frames = frames[1:]
        frames[-1, ..., 3] = frames[-2, ..., 3]
    return list(frames)


def by_tifffile(path):
    pixels = np.float32(tifffile.imread(path))
    return [pixels[..., 1:] / 255 if pixels.shape[2] == 5 else pixels]  # three of four inks, and alpha


def decode(path):
    if path.name in ("hpredict_cmyk.tiff", "rgb32f_color.tiff"):  # beyond Pillow and OpenCV
        return by_tifffile(path)
    if path.name == "mode_16bit.png":  # FFmpeg cannot blend 16 bits
        return by_blending(path)
    if path.parts[-2:] == (
        "mozjpeg",
        "testorig12.jpg",
    ):  # FFmpeg gets its chroma wrong; this is the same scene
        return by_ffmpeg(path.with_name("testorig.jpg"))
    # FFmpeg has no arithmetic coding, no tRNS below 8 bits and no CMYK, and applies no orientation.
    beyond_ffmpeg = ("testimgari", "tbbn0g04", "pil_sample_cmyk", "Landscape", "rot1")
    if path.suffix.startswith(".tif") or path.name.startswith(beyond_ffmpeg):
        return by_pillow(path)
    return by_ffmpeg(path) if path.suffix in (".png", ".jpg") else by_opencv(path)


def shown(pixels):
    """What can be seen: the colour under transparent pixels means nothing."""
    return np.dstack([pixels[..., :3] * pixels[..., 3:], pixels[..., 3]]) if pixels.shape[2] == 4 else pixels


@pytest.mark.parametrize(
    "folder", ["pngsuite", "image-rs", "mozjpeg", "pillow"] + ["exif-orientation"] * EVERYTHING
)
def test_every_sample_is_enlarged_and_shows_the_same_picture(shared, enlarge, folder):
    paths = [path for path in sorted((shared / "formats" / folder).glob("*.*")) if "LICENSE" not in path.name]
    assert paths
    faults = {}
    for path in paths:
        if path.name.startswith(("g4-multi", "iss634")) and not EVERYTHING:
            continue
        before, after = (
            decode(path),
            decode(
                enlarge(path, scale=3 if path.stat().st_size < 200_000 and "g4-multi" not in path.name else 2)
            ),
        )
        assert len(after) == len(before), path.name
        for old, new in zip(before, after, strict=True):
            scale = len(new) // len(old)
            assert new.shape == (scale * old.shape[0], scale * old.shape[1], old.shape[2]), path.name
            # Interpolation by three leaves each input pixel in the middle of its nine.
            back = (
                new[1::3, 1::3]
                if scale == 3
                else cv2.resize(new, old.shape[1::-1], interpolation=cv2.INTER_AREA)
            )
            error = np.abs(shown(back) - shown(old)).mean() / max(np.ptp(old), 1)
            exact = scale == 3 and path.suffix == ".png" and (old[..., 3] == 1).all()
            if error > (1e-6 if exact else 0.02):
                faults[path.name] = float(error)
    assert not faults
