"""`fast` beside its peer, with both restricted to AVX2."""

import os

FEATURES = "+sse,+sse2,+sse3,+ssse3,+sse4.1,+sse4.2,+avx,+avx2,+fma,+f16c,+bmi,+bmi2,+popcnt,+lzcnt"
TARGET = 2


def main() -> None:
    # Both libraries read these when they are imported.
    os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=FEATURES, ONEDNN_MAX_CPU_ISA="AVX2")
    from bench.report import heading, milliseconds, table, verdict
    from bench.versus import MATCHES, race

    heading(
        "AVX2 only", "Numba compiles for Haswell, and OpenVINO runs in f32 with `ONEDNN_MAX_CPU_ISA=AVX2`."
    )
    match = MATCHES[0]
    ours, _, theirs, _ = race(match, ("openvino-f32",))
    goal = f"{TARGET}x, {verdict(theirs / ours >= TARGET)}"
    table(
        [f"`{match.model}` x{match.scale}", match.peer, "Speed-up", "Target"],
        [[milliseconds(ours), milliseconds(theirs), f"{theirs / ours:.2f}x", goal]],
    )


if __name__ == "__main__":
    main()
