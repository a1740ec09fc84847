"""Speed and quality beside the peers, at every scale."""

from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import NamedTuple

import psyco_numba as psyco
from bench.images import frame, test_set
from bench.peers import OPENCV, RUNTIMES, Peer
from bench.quality import SETS, our_psnr, peer_psnr
from bench.report import heading, milliseconds, table, verdict
from bench.timing import THREADS, interleaved, turns


class Match(NamedTuple):
    """One of our models, the peer whose quality it should reach, and how much faster it should be."""

    model: str
    scale: int
    peer: str
    speed_up: float = 2


MATCHES = [
    match
    for scale in (2, 3, 4)
    for match in (
        Match("fast", scale, "ETDS-T-Y", 3 if scale == 2 else 2),
        Match("balanced", scale, "ECBSR-M4C32-Y"),
        Match("best", scale, "ETDS-M-Y" if scale == 3 else "PlainUSR-S"),
    )
]


def race(match: Match, runtimes: tuple[str, ...] = RUNTIMES) -> tuple[float, str, float]:
    """Our seconds, the peer's fastest runtime and its seconds, from the round of median ratio."""
    peers = {runtime: Peer(match.peer, match.scale, runtime) for runtime in runtimes}
    image = frame(colour=peers[runtimes[0]].colour == "rgb")
    calls = {runtime: peer.network_only(image) for runtime, peer in peers.items()}
    times = interleaved(calls, rounds=2)
    fastest = min(times, key=times.__getitem__)
    ours = partial(psyco.upscale, image, match.scale, model=match.model, threads=THREADS)
    # A shared machine's speed drifts, so only neighbouring turns are compared.
    pairs = zip(*turns({"ours": ours, fastest: calls[fastest]}, rounds=15, turn=0.15).values(), strict=True)
    our_time, their_time = sorted(pairs, key=lambda pair: pair[1] / pair[0])[15 // 2]
    return our_time, fastest, their_time


def cascades() -> None:
    heading(
        "Speed beside the peers",
        "Our whole `upscale()` call against the peer's network alone, on a 960x540 uint8 frame with "
        f"{THREADS} threads: RGB against PlainUSR-S, else luma. "
        "The two take 15 turns each, and the round with the median ratio is shown. The runtimes tried are "
        "OpenVINO in f32 and bf16, and ONNX Runtime.",
    )
    rows, fastest = [], {}
    for match in MATCHES:
        ours, fastest[match], theirs = race(match)
        ratio, times = theirs / ours, (fastest[match], milliseconds(theirs))
        goal = f"{match.speed_up}x, {verdict(ratio >= match.speed_up)}"
        rows.append(
            [f"`{match.model}` x{match.scale}", milliseconds(ours), match.peer, *times, f"{ratio:.2f}x", goal]
        )
    table(["Model", "Time", "Peer", "Its fastest runtime", "Its time", "Speed-up", "Target"], rows)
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
    calls |= {name: Peer(name, 2, OPENCV).network_only(image) for name in ("FSRCNN-small", "FSRCNN", "ESPCN")}
    times = interleaved(calls)
    yardstick = min(times.pop(runtime) for runtime in RUNTIMES[:2])
    yield ["ETDS-T-Y in OpenVINO", milliseconds(yardstick), "1.00", ""]
    for name, seconds in times.items():
        ours, share = name in limits, seconds / yardstick
        goal = f"{limits[name]}, {verdict(share <= limits[name])}" if ours else ""
        yield [
            f"`{name}`" if ours else f"{name} in cv2.dnn_superres",
            milliseconds(seconds),
            f"{share:.2f}",
            goal,
        ]


def main() -> None:
    cascades()
    heading("The paper's models beside the peers", "The same luma frame at x2.")
    table(["Model", "Time", "Relative time", "Target"], anchored())


if __name__ == "__main__":
    main()
