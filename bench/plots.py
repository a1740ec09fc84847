"""Quality against time at x2, with every peer, and the PSyCo paper's Fig. 1. Writes to docs/images."""

from collections.abc import Mapping
from functools import partial
from statistics import fmean
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from matplotlib.transforms import Bbox

import psyco_numba as psyco
from bench import peers
from bench.dictionaries import NOTE, trained
from bench.images import frame, test_set
from bench.quality import our_psnr, peer_psnr
from bench.report import heading, machine, milliseconds, save_figure, table, wants_full
from bench.timing import THREADS, interleaved

ATOMS = tuple(2**power for power in range(4, 12))
CASCADES, PAPERS = ("fast", "balanced", "best"), ("psyco-32", "psyco-1024")
_LABEL_OFFSETS = [(x * side, y * side) for x, y in ((4, -7), (6, 0), (4, 7), (4, -15)) for side in (-1, 1)]


class Point(NamedTuple):
    seconds: float
    set14: float
    mean: float


def measure(models: Mapping[str, str | psyco.Model]) -> tuple[dict[str, Point], dict[str, Point]]:
    """Ours, and every peer in its fastest runtime. ONNX Runtime is left out: it is never the fastest."""
    sets = [test_set("Set14"), test_set("Kodak"), test_set("Urban100", 10)]
    luma, rivals = frame(), {}
    for name in (name for name in peers.names(2) if "waifu2x" not in name):  # it takes seconds a frame
        candidates = [peers.Peer(name, 2, runtime) for runtime in peers.RUNTIMES[:2]]
        times = interleaved({peer: peer.network_only(luma) for peer in candidates}, rounds=2, turn=0.03)
        rivals[name] = min(times, key=times.__getitem__)
    calls = {
        name: partial(psyco.upscale, luma, 2, model=model, threads=THREADS) for name, model in models.items()
    }
    times = interleaved(calls | {name: peer.network_only(luma) for name, peer in rivals.items()}, rounds=3)
    scores = {name: [our_psnr(model, 2, images) for images in sets] for name, model in models.items()}
    scores |= {name: [peer_psnr(peer, images) for images in sets] for name, peer in rivals.items()}
    points = {name: Point(times[name], values[0], fmean(values)) for name, values in scores.items()}
    return {name: points[name] for name in models}, {name: points[name] for name in rivals}


def _write_labels(axes: Axes, labels: list[tuple[str, tuple[float, float], str]]) -> None:
    """Put each label at the offset from its point where it covers fewest points and earlier labels."""
    taken = [Bbox.from_bounds(*axes.transData.transform(place) - 4, 8, 8) for _, place, _ in labels]
    for name, place, colour in labels:
        style = {"textcoords": "offset points", "va": "center", "size": 8, "color": colour}
        texts = [
            axes.annotate(name, place, (x, y), ha="left" if x > 0 else "right", **style)
            for x, y in _LABEL_OFFSETS
        ]
        clearest = min(texts, key=lambda text: text.get_window_extent().count_overlaps(taken))
        taken.append(clearest.get_window_extent())
        for text in texts:
            text.set_visible(text is clearest)


def draw(
    curves: Mapping[str, Mapping[str, Point]], rivals: Mapping[str, Point], score: str, label: str
) -> Figure:
    figure = Figure((9, 5.2), layout="constrained")
    axes = figure.subplots()
    groups = [
        (
            "other networks, each in its fastest runtime",
            rivals,
            {"color": "0.45", "linestyle": "", "marker": "s"},
        ),
        *(
            (legend, points, {"color": colour, "marker": "o"})
            for (legend, points), colour in zip(curves.items(), ("tab:red", "tab:blue"), strict=False)
        ),
    ]
    labels = []
    for legend, points, style in groups:
        places = {name: (point.seconds * 1e3, getattr(point, score)) for name, point in points.items()}
        axes.semilogx(*zip(*places.values(), strict=True), markersize=5, label=legend, **style)
        labels += [(name, place, style["color"]) for name, place in places.items()]
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.set(xlabel=f"milliseconds for 960x540 luma at x2, on {machine()}", ylabel=f"PSNR (dB), {label}")
    axes.margins(x=0.1)
    axes.grid(alpha=0.3, which="both")
    axes.legend(loc="upper left")
    figure.draw_without_rendering()
    _write_labels(axes, labels[::-1])
    return figure


def main() -> None:
    sizes = ATOMS if wants_full("also train and draw the PSyCo paper's Fig. 1") else ()
    heading(
        "Quality against time",
        "At x2, on the 960x540 luma frame, with rounded reductions. The mean is over Set14, Kodak and "
        "every tenth image of Urban100. RGB peers are scored and timed on RGB. "
        "The rows with a number of atoms make the PSyCo "
        f"paper's Fig. 1. {NOTE}",
    )
    shipped = {name: name for name in (*CASCADES, *PAPERS, "bicubic")}
    ours, rivals = measure(shipped | {f"{atoms} atoms": trained(atoms) for atoms in sizes})
    ranked = sorted((ours | rivals).items(), key=lambda item: item[1].seconds)
    table(
        ["Model", "Time", "Set14", "Mean"],
        (
            [f"`{name}`" if name in ours else name, milliseconds(seconds), f"{set14:.2f}", f"{mean:.2f}"]
            for name, (seconds, set14, mean) in ranked
        ),
    )
    curves = {
        "psyco-numba: folded cascades": {name: ours[name] for name in CASCADES},
        "psyco-numba: the PSyCo paper's models": {name: ours[name] for name in PAPERS},
    }
    save_figure(
        draw(curves, rivals, "mean", "mean of Set14, Kodak and a tenth of Urban100"), "quality-time.png"
    )
    if sizes:
        curve = {"PSyCo, by number of atoms": {str(atoms): ours[f"{atoms} atoms"] for atoms in sizes}}
        save_figure(draw(curve, rivals, "set14", "Set14"), "atoms.png")


if __name__ == "__main__":
    main()
