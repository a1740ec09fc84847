"""The close-ups in the README: small JPEGs, enlarged by Lanczos, waifu2x and the default."""

from PIL import Image

from bench.images import PICTURES, ROOT, read
from bench.peers import Peer
from bench.report import heading
from bench.spoiling import UINT8, Case, as_file, run_peer, spoil
from psyco_numba.comparison import contact_sheet
from psyco_numba.imaging.units import to_dtype

QUALITY, HEIGHT, WIDTH = 60, 96, 128
PLACES = {"coffee.png": (225, 295), "astronaut.png": (150, 40)}  # the top and left of each close-up


def main() -> None:
    heading("Close-ups", f"Sample images halved, saved as JPEG at quality {QUALITY}, and enlarged again.")
    panels, waifu2x = [], [Peer("waifu2x-photo-noise2", 2)]
    for name, (top, left) in PLACES.items():
        sample = spoil(read(ROOT / "data" / name), 2, "BICUBIC", Case("JPEG", QUALITY))
        results = {
            "Lanczos": sample.lanczos(),
            "waifu2x": to_dtype(run_peer(waifu2x, sample), UINT8),
            "psyco upscale": as_file(sample, "photo"),
            "original": sample.truth,
        }
        panels += [
            (label, image[top : top + HEIGHT, left : left + WIDTH]) for label, image in results.items()
        ]
    Image.fromarray(contact_sheet(panels)).save(PICTURES / "close-ups.png", optimize=True)
    print("![close-ups](images/close-ups.png)\n")


if __name__ == "__main__":
    main()
