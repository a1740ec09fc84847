"""Merging: quality on clips and bursts beside aligned averaging, a picture, and time and memory."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import psyco_numba as psyco
from bench.bursts import BORDER, Shots, hand_held, lattice, passing, psnr
from bench.images import PICTURES, SHARED, mosaic, read, test_set
from bench.report import heading, table, verdict, wants_full
from bench.timing import PSYCO, THREADS, run_command
from psyco_numba.comparison import contact_sheet
from psyco_numba.evaluation import reduced, studio_luma, without_border
from psyco_numba.imaging.units import to_dtype

UINT8 = np.dtype(np.uint8)
CLIP_TARGETS = {"calendar": 23.2, "walk": 28.9}
CLOSE_UPS = {"kodim20": (232, 232), "kodim08": (120, 330)}  # the top and left of each
REAL = (
    ("leuven", (1, 2, 4), "Exposure"),
    ("boat", (1, 2), "Turn and zoom"),
    ("bikes", (1, 3), "Focus"),
    ("graf", (1, 2), "Viewpoint"),
)
SIDE = 256
"""Of the square cut from the middle of each photograph."""
SUBJECT, PATH = np.s_[80:144, 24:88], np.s_[80:144, 88:200]
Warp = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Takes the base and a frame in grey, and the base's pixel positions. Gives their places in the frame."""


def by_flow(base: np.ndarray, frame: np.ndarray, grid: np.ndarray) -> np.ndarray:
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    search.setFinestScale(0)
    return grid + search.calc(base, frame, None)


def by_homography(base: np.ndarray, frame: np.ndarray, grid: np.ndarray) -> np.ndarray:
    homography, _ = cv2.findHomography(
        *(each[::4, ::4].reshape(-1, 2) for each in (grid, by_flow(base, frame, grid))), cv2.LMEDS
    )
    _, homography = cv2.findTransformECC(base, frame, homography.astype("f"), cv2.MOTION_HOMOGRAPHY)
    return cv2.perspectiveTransform(grid, homography)


def averaged(frames: Sequence[np.ndarray], scale: int, warp: Warp) -> np.ndarray:
    """The frames laid over the first by Lanczos interpolation, averaged, and enlarged as a clean picture."""
    greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
    grid = np.dstack(np.indices(greys[0].shape, np.float32)[::-1])
    total, count = frames[0].astype(np.float32), np.ones((*greys[0].shape, 1), np.float32)
    for frame, grey in zip(frames[1:], greys[1:], strict=True):
        places = warp(greys[0], grey, grid)
        inside = ((places >= 0) & (places <= grid[-1, -1])).all(axis=2, keepdims=True)
        total += inside * cv2.remap(
            frame.astype("f"), places, None, cv2.INTER_LANCZOS4, None, cv2.BORDER_REFLECT
        )
        count += inside
    return to_dtype(psyco.upscale(total / count, scale, damage=psyco.Damage()), UINT8)


def clip_rows() -> Iterator[list[str]]:
    for name, target in CLIP_TARGETS.items():
        sharp = [read(path) for path in sorted((SHARED / "datasets/clips" / name).glob("*.png"))]
        frames = [reduced(frame, 4, rounded=True) for frame in (sharp[7], *sharp[:7], *sharp[8:])]
        files = [encoded(frame) for frame in frames]
        results = (
            psyco.upscale(frames[0], 4, model="bicubic"),
            alone(files[0], 4),
            psyco.upscale(frames[0], 4, model="best"),
            averaged(frames, 4, by_flow),
            merged(files, 4),
            psyco.merge(frames, 4, base=0, model="best").image,
        )
        scores = [psnr(*(without_border(studio_luma(x), 4) for x in (each, sharp[7]))) for each in results]
        yield [name, *(f"{score:.2f}" for score in scores), f"{target}: {verdict(scores[4] >= target)}"]


def encoded(frame: np.ndarray, quality: int = 0) -> bytes:
    Image.fromarray(frame).save(file := BytesIO(), "JPEG" if quality else "PNG", quality=quality)
    return file.getvalue()


def alone(file: bytes, scale: int) -> np.ndarray:
    return read(BytesIO(psyco.upscale_file(file, scale=scale, format="png").data))


def merged(files: Sequence[bytes], scale: int) -> np.ndarray:
    return read(BytesIO(psyco.merge_files(files, scale=scale, base=0, format="png").data))


def gains(shots: Shots, quality: int = 0, areas: Sequence = (np.s_[:],), average: bool = True) -> list[float]:
    """For each area, the dB over one frame of merging; then the same for averaging."""
    files, scale = (
        [encoded(frame, quality) for frame in shots.frames],
        len(shots.truth) // len(shots.frames[0]),
    )
    results, single, truth = [merged(files, scale)], alone(files[0], scale), shots.truth.clip(0, 255)
    if average:
        results.append(averaged([read(BytesIO(file)) for file in files], scale, by_homography))
    return [psnr(each[at], truth[at]) - psnr(single[at], truth[at]) for each in results for at in areas]


def row(
    name: str,
    ours: np.ndarray,
    theirs: np.ndarray | None,
    mean: float | None = None,
    least: float | None = None,
) -> list[str]:
    checks = [f"mean {mean:+}: {verdict(ours.mean() >= mean)}"] if mean is not None else []
    checks += [f"worst {least:+}: {verdict(ours.min() >= least)}"] if least is not None else []
    cells = [
        (f"{each.mean():+.2f}", f"{each.min():+.2f}") if each is not None else ("", "")
        for each in (ours, theirs)
    ]
    return [name, *cells[0], *cells[1], ", ".join(checks)]


def burst_rows(photos: Sequence[np.ndarray]) -> Iterator[list[str]]:
    scenes = [
        photo[(len(photo) - SIDE) // 2 :, (photo.shape[1] - SIDE) // 2 :][:SIDE, :SIDE] for photo in photos
    ]

    def measured(quality: int = 0, **how: object) -> np.ndarray:
        return np.transpose(
            [gains(hand_held(each, seed=seed, **how), quality) for seed, each in enumerate(scenes)]
        )

    yield row("8 frames, x2, noise 2", *measured(), 2.2, -0.05)
    yield row("2 frames", *measured(count=2))
    yield row("Noise 8", *measured(noise=8))
    yield row("Reduced by a box", *measured(kernel="box"))
    yield row("JPEG 90", *measured(90))
    yield row("x4", *measured(scale=4))
    moving = np.transpose(
        [
            gains(
                hand_held(
                    scene, seed=seed, edit=passing(scenes[seed - 1][96:160, 96:160], (96, 40), (1, 13))
                ),
                areas=(SUBJECT, PATH),
            )
            for seed, scene in enumerate(scenes)
        ]
    )
    yield row("A moving subject", moving[0], moving[2], least=0)
    yield row("The ground that it crosses", moving[1], moving[3], least=0)
    patterns = [hand_held(lattice((SIDE, SIDE), period)) for period in (3.1, 3.7, 4.3, 5, 6.5, 9, 14)]
    yield row("Repeated patterns", np.ravel([gains(each, average=False) for each in patterns]), None, least=0)
    scenes = [scene[64:192, 64:192] for scene in scenes]
    yield row("x1, noise 8", *measured(scale=1, noise=8))


def pair_rows() -> Iterator[list[str]]:
    for scene, numbers, change in REAL:
        photos = [
            read(SHARED / f"datasets/pairs/{scene}/img{number}.png")[100:500, 200:700] for number in numbers
        ]
        shots = Shots([reduced(photo, 2, rounded=True) for photo in photos], photos[0])
        name = f"{scene} {', '.join(map(str, numbers))}"
        yield [name, change, f"{gains(shots, average=False)[0]:+.2f}"]


def picture() -> None:
    panels, margin = [], 16
    for name, (top, left) in CLOSE_UPS.items():
        scene = test_set("Kodak")[f"Kodak/{name}"][top - margin - 3 * BORDER :, left - margin - 3 * BORDER :]
        shots, shown = hand_held(scene[:192, :222], 3, 12, 1), np.s_[margin:, margin:]
        files = [encoded(frame) for frame in shots.frames]
        results = {
            "one frame": shots.frames[0].repeat(3, 0).repeat(3, 1),
            "psyco upscale -s 3": alone(files[0], 3),
            "psyco merge -s 3, 12 frames": merged(files, 3),
            "original": to_dtype(shots.truth, UINT8),
        }
        panels += [(label, image[shown][:96, :128]) for label, image in results.items()]
    Image.fromarray(contact_sheet(panels)).save(PICTURES / "merge.png", optimize=True)
    print("![merge](images/merge.png)\n")


def speed_rows(cases: Sequence[tuple[int, int, int]]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        merge = partial(_merge_command, Path(folder))
        merge(2, 64, 64)  # compiles
        for count, height, width in cases:
            seconds, megabytes, _ = merge(count, height, width)
            target = (
                f"60 s, 4 GB: {verdict(seconds < 60 and megabytes < 4000)}"
                if (count, height) == (8, 3000)
                else ""
            )
            yield [f"{count} of {width}x{height}", f"{seconds:.1f}", f"{megabytes / 1000:.2f}", target]


def _merge_command(folder: Path, count: int, height: int, width: int) -> tuple[float, float, str]:
    paths = [folder / f"{index}.jpg" for index in range(count)]
    scene = mosaic(2 * height + 4 * BORDER, 2 * width + 4 * BORDER, [*test_set("Kodak").values()])
    shots = hand_held(scene, count=count, interpolation=cv2.INTER_LINEAR)
    for path, frame in zip(paths, shots.frames, strict=True):
        path.write_bytes(encoded(frame, 95))
    return run_command(
        [*PSYCO, "merge", *paths, "-o", folder / "out.jpg", "--overwrite", "--threads", THREADS]
    )


def main() -> None:
    full = wants_full("all 24 photographs, and more sizes of burst")
    heading("Merging clips", "Luma PSNR of the middle of 15 frames at x4, reduced by MATLAB's bicubic.")
    table(
        ["Clip", "Bicubic", "`photo`", "`best`", "Averaged, `photo`", "Merged", "Merged, `best`", "Target"],
        clip_rows(),
    )
    photos = [*test_set("Kodak", 1 if full else 3).values()]
    heading(
        "Merging bursts", f"dB of RGB PSNR over `psyco upscale` of one frame, on {len(photos)} Kodak crops."
    )
    table(["Burst", "Merged", "Worst", "Averaged, `photo`", "Worst", "Target"], burst_rows(photos))
    heading("Merging real photographs", "The same, at x2, on halved crops of the Oxford affine data set.")
    table(["Photographs", "What differs", "Merged"], pair_rows())
    picture()
    heading("Merging: time and memory", f"`psyco merge` at x2 from JPEGs to a JPEG, on {THREADS} threads.")
    cases = [(4, 1500, 2000), (16, 1500, 2000)] * full + [(8, 1500, 2000), (8, 3000, 4000)]
    table(["Frames", "Seconds", "GB", "Target"], speed_rows(cases))


if __name__ == "__main__":
    main()
