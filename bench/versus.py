"""Speed and quality beside the peers, at every scale."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean, median
from typing import NamedTuple

import psyco_numba as psyco
from bench.images import frame, test_set
from bench.peers import RUNTIMES, Peer
from bench.quality import SETS, our_psnr, peer_psnr
from bench.report import heading, milliseconds, table, verdict
from bench.timing import THREADS, interleaved, turns


class Match(NamedTuple):
    """One of our models, the peer whose quality it should reach, and how much faster it should be."""

    model: str
    scale: int
    peer: str
    speed_up: float


MATCHES = [
    match
    for scale, goal in ((2, 4), (3, 3.3), (4, 3.3))
    for match in (
        Match("fast", scale, "ETDS-T-Y", goal),
        Match("balanced", scale, "ECBSR-M4C32-Y", goal),
        Match("best", scale, "ETDS-M-Y" if scale == 3 else "PlainUSR-S", goal),
    )
]
RESTORING = [
    Match("photo", 2, "waifu2x-photo-noise1", 10),
    Match("photo-fast", 2, "waifu2x-photo-noise1", 30),
]


def race(match: Match, runtimes: tuple[str, ...] = RUNTIMES) -> tuple[float, str, float, float]:
    """Our seconds, the peer's fastest runtime and its seconds, from the round of median ratio.

    Last comes the ratio on a frame with nothing to skip.
    """
    peers = {runtime: Peer(match.peer, match.scale, runtime) for runtime in runtimes}
    image = frame(colour=peers[runtimes[0]].colour == "rgb")
    calls = {runtime: peer.network_only(image) for runtime, peer in peers.items()}
    times = interleaved(calls, rounds=2)
    fastest = min(times, key=times.__getitem__)
    ours = partial(psyco.upscale, scale=match.scale, model=match.model, threads=THREADS)
    racers = {
        "ours": partial(ours, image),
        "peer": calls[fastest],
        "detailed": partial(ours, frame(image.ndim == 3, True)),
    }
    # A shared machine's speed drifts, so only neighbouring turns are compared.
    rounds = list(zip(*turns(racers, rounds=9, turn=0.1).values(), strict=True))
    our_time, their_time, _ = sorted(rounds, key=lambda times: times[1] / times[0])[len(rounds) // 2]
    return our_time, fastest, their_time, median(theirs / detailed for _, theirs, detailed in rounds)


def cascades() -> None:
    heading(
        "Speed beside the peers",
        "Our whole `upscale()` call against the peer's network alone, on a 960x540 uint8 frame with "
        f"{THREADS} threads: RGB against waifu2x and PlainUSR-S, else luma. "
        "The two take 9 turns each, and the round with the median ratio is shown. The runtimes tried are "
        "OpenVINO in f32 and bf16, and ONNX Runtime.",
    )
    rows, fastest = [], {}
    for match in (*RESTORING, *MATCHES):
        ours, fastest[match], theirs, detailed = race(match)
        ratio, times = theirs / ours, (fastest[match], milliseconds(theirs))
        goal = f"{match.speed_up}x, {verdict(ratio >= match.speed_up)}"
        rows.append(
            [
                f"`{match.model}` x{match.scale}",
                milliseconds(ours),
                match.peer,
                *times,
                f"{ratio:.2f}x",
                goal,
                f"{detailed:.2f}x",
            ]
        )
    table(
        [
            "Model",
            "Time",
            "Peer",
            "Its fastest runtime",
            "Its time",
            "Speed-up",
            "Target",
            "With nothing to skip",
        ],
        rows,
    )
    heading(
        "Quality beside the peers",
        "PSNR in dB on luma, ours / the peer's in its fastest runtime, with the reduced image rounded. "
        "Against PlainUSR-S both get RGB. The mean weighs the three sets equally.",
    )
    table(
        ["Model", "Peer", *SETS, "Mean", "Lead", "Target", "Lead over the peer in f32"],
        (_quality_row(match, fastest[match]) for match in MATCHES),
    )


def _quality_row(match: Match, runtime: str) -> list[str]:
    peer, exact = Peer(match.peer, match.scale, runtime), Peer(match.peer, match.scale)
    ours = [our_psnr(match.model, match.scale, test_set(name), peer.colour == "rgb") for name in SETS]
    theirs = [peer_psnr(peer, test_set(name)) for name in SETS]
    lead = fmean(ours) - fmean(theirs)
    exact_lead = fmean(ours) - fmean(peer_psnr(exact, test_set(name)) for name in SETS)
    pairs = (
        f"{a:.2f} / {b:.2f}" for a, b in zip([*ours, fmean(ours)], [*theirs, fmean(theirs)], strict=True)
    )
    return [
        f"`{match.model}` x{match.scale}",
        match.peer,
        *pairs,
        f"{lead:+.3f}",
        verdict(lead >= 0),
        f"{exact_lead:+.3f}",
    ]


def anchored() -> Iterator[list[str]]:
    image = frame()
    limits = {"psyco-32": 0.5, "psyco-1024": 1.5}
    calls = {model: partial(psyco.upscale, image, 2, model=model, threads=THREADS) for model in limits}
    calls |= {runtime: Peer("ETDS-T-Y", 2, runtime).network_only(image) for runtime in RUNTIMES[:2]}
    times = interleaved(calls)
    yardstick = min(times.pop(runtime) for runtime in RUNTIMES[:2])
    yield ["ETDS-T-Y in OpenVINO", milliseconds(yardstick), "1.00", ""]
    for name, seconds in times.items():
        share = seconds / yardstick
        yield [
            f"`{name}`",
            milliseconds(seconds),
            f"{share:.2f}",
            f"{limits[name]}, {verdict(share <= limits[name])}",
        ]


def main() -> None:
    cascades()
    heading("The paper's models beside the peers", "The same luma frame at x2.")
    table(["Model", "Time", "Relative time", "Target"], anchored())


if __name__ == "__main__":
    main()
