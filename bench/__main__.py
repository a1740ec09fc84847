"""Run benchmarks, each in its own process, into bench/out/NAME.md, and join those in bench/out/all.md."""

import argparse
import subprocess
import sys
import time

from bench.images import OUT, ROOT
from bench.report import machine

FIRST = ("versus", "avx2", "restoration", "overheads", "cores", "table1", "unseen", "plots", "close_ups")
ON_REQUEST = ("ablation", "install")  # slow, and neither measures speed


def main() -> int:
    scripts = {path.stem for path in (ROOT / "bench").glob("[a-z]*.py") if "if __name__" in path.read_text()}
    scripts.remove("reference_fit")  # it fits constants, and must be given folders
    everything = [*FIRST, *sorted(scripts - {*FIRST, *ON_REQUEST}), *ON_REQUEST]
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    choices = f"any of {', '.join(everything)}; by default, all but {' and '.join(ON_REQUEST)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=choices)
    names = parser.parse_args().names or everything[: -len(ON_REQUEST)]
    if unknown := set(names) - scripts:
        parser.error(f"there is no benchmark {min(unknown)!r}")
    OUT.mkdir(exist_ok=True)
    failed = False
    for name in names:
        start, page = time.perf_counter(), OUT / f"{name}.md"
        with page.open("w", encoding="utf-8") as file:
            status = subprocess.run([sys.executable, "-m", f"bench.{name}"], cwd=ROOT, stdout=file).returncode
            outcome = "**FAILED** after" if status else "took"
            summary = (
                f"`python -m bench.{name}` {outcome} {time.perf_counter() - start:.0f} s on {machine()}."
            )
            file.write(f"\n{summary}\n")
        print(summary, f"Targets missed: {page.read_text(encoding='utf-8').count('**missed**')}.", flush=True)
        failed |= status != 0
    pages = [OUT / f"{name}.md" for name in everything]
    (OUT / "all.md").write_bytes(b"\n".join(page.read_bytes() for page in pages if page.exists()))
    return int(failed)


sys.exit(main())
