"""Quality beside the peers on photographs, drawings and text that are in none of the shared sets."""

import inspect
import textwrap
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import skimage
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from bench.images import ROOT, read
from bench.peers import Peer
from bench.quality import Images, our_psnr, peer_psnr
from bench.report import heading, table
from bench.versus import MATCHES, Match

_SAMPLES = Path(skimage.data_dir)
_PHOTOGRAPHS = (
    "astronaut",
    "brick",
    "camera",
    "chelsea",
    "coffee",
    "coins",
    "grass",
    "gravel",
    "motorcycle_left",
)
_FONTS = (
    ("DejaVu Serif", 11),
    ("STIXGeneral", 16),
    ("DejaVu Sans Mono", 13),
    ("cmr10", 22),
    ("DejaVu Sans", 30),
)


def _render(draw: Callable[[Axes], object]) -> np.ndarray:
    figure = Figure((6, 4.8), dpi=120)
    canvas = FigureCanvasAgg(figure)
    draw(figure.add_axes((0.08, 0.08, 0.9, 0.9)))
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def _drawings() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-3:3:120j, -3:3:120j]
    field = np.sin(x * y) + np.cos(2 * x + np.sin(3 * y))
    return [
        _render(lambda axes: axes.contour(x, y, field, 9)),
        _render(lambda axes: axes.contourf(x, y, field, 7)),
        _render(lambda axes: axes.streamplot(x, y, *np.gradient(field), color="black", linewidth=0.8)),
        _render(lambda axes: axes.plot(rng.normal(size=(60, 6)).cumsum(axis=0), marker="o")),
        _render(lambda axes: axes.triplot(*rng.random((2, 150)))),
        _render(lambda axes: axes.pie(rng.random(6) + 0.3, hatch=["/", "o", "x", ".", "*", ""])),
    ]


def _page(font: str, points: int) -> np.ndarray:
    prose = textwrap.fill(" ".join((inspect.getdoc(textwrap.TextWrapper) or "").split()), 800 // points)
    return _render(
        lambda axes: (axes.axis("off"), axes.text(0, 1, prose, family=font, size=points, va="top"))
    )


@cache
def kinds() -> dict[str, Images]:
    found = {
        "Photographs": [read(_SAMPLES / f"{name}.png") for name in _PHOTOGRAPHS],
        "Drawings": _drawings(),
        "Text": [
            read(ROOT / "data/text.png"),
            read(_SAMPLES / "page.png"),
            *(_page(*font) for font in _FONTS),
        ],
    }
    return {kind: {str(index): image for index, image in enumerate(images)} for kind, images in found.items()}


def _row(match: Match) -> list[str]:
    peer, cells = Peer(match.peer, match.scale), []
    for images in kinds().values():
        ours = our_psnr(match.model, match.scale, images, peer.colour == "rgb")
        cells.append(f"{ours:.2f} ({ours - peer_psnr(peer, images):+.2f})")
    return [f"`{match.model}` x{match.scale}", match.peer, *cells]


def main() -> None:
    heading(
        "Images from none of the shared sets",
        "PSNR in dB, with our lead over the peer (f32) in brackets. Photographs and two scans of text are "
        "scikit-image's samples. Drawings and the other text are rendered by Matplotlib.",
    )
    table(
        ["Model", "Peer", *(f"{kind} ({len(images)})" for kind, images in kinds().items())],
        map(_row, MATCHES),
    )


if __name__ == "__main__":
    main()
