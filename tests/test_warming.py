"""After `warm`, nothing is left to compile.

Other tests have compiled kernels in this process, so this watches which versions are asked for. To spare the
suite half a minute it takes two dtypes; `python -m bench.warming` makes the same requests with all five.
"""

import ast
import sys
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest

import psyco_numba as psyco
from bench.warming import requests
from psyco_numba import warming
from psyco_numba.pipeline.checks import DTYPES
from psyco_numba.runtime import driver
from psyco_numba.runtime.byte_vectors import BYTE_PRODUCTS

SOME_DTYPES = [np.dtype(np.uint8), np.dtype(np.float32)]
NOT_FOR_SERVERS = ("cascade/training/", "anchored/patches.py", "imaging/metrics.py")
NOT_FOR_SERVERS += ("apr/hog.py",)  # no shipped model has it


def versions_bound_by(*calls):
    """Each kernel, with the types of its arguments. A new thread has no steps left from earlier calls."""
    seen, bind = {}, driver.bind

    def watching(kernel, *arguments):
        seen.setdefault((kernel, driver._kind(arguments)), arguments)
        return bind(kernel, *arguments)

    def rebind(old, new):
        for name, module in list(sys.modules.items()):
            if name.startswith("psyco_numba.") and vars(module).get("bind") is old:
                module.bind = new

    rebind(bind, watching)
    try:
        with ThreadPoolExecutor(1) as thread:
            list(thread.map(lambda call: call(), calls))
    finally:
        rebind(watching, bind)
    return {
        (kernel.__module__, kernel.__name__, numba.typeof(arguments))
        for (kernel, _), arguments in seen.items()
    }


@pytest.fixture(scope="module")
def warmed():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(warming, "_DTYPES", SOME_DTYPES)
        return versions_bound_by(psyco.warm)


def test_it_takes_every_dtype():
    assert set(map(np.dtype, warming._DTYPES)) == DTYPES


def test_it_reaches_every_kernel(warmed, root):
    defined = {
        (".".join(path.relative_to(root).with_suffix("").parts), node.name)
        for path in (root / "psyco_numba").rglob("*.py")
        if not path.relative_to(root / "psyco_numba").as_posix().startswith(NOT_FOR_SERVERS)
        for node in ast.parse(path.read_bytes()).body
        if any(ast.unparse(each).endswith("band_kernel") for each in getattr(node, "decorator_list", ()))
    }
    assert len(defined) > 30
    if not BYTE_PRODUCTS:
        defined.remove(("psyco_numba.cascade.stage", "_run_byte_stage"))
    assert defined - {(module, name) for module, name, _ in warmed} == set()


def test_no_request_needs_another_version(warmed):
    needed = versions_bound_by(*requests(SOME_DTYPES[1:]))
    assert len(needed) > 50
    assert needed - warmed == set()


def test_the_command_reports_where_the_kernels_are(psyco_cli, monkeypatch):
    done = []
    monkeypatch.setattr(warming, "_examples", lambda _: [lambda threads: done.append(threads)])
    run = psyco_cli("warm")
    assert (run.status, done) == (0, [None])
    assert "the kernels are ready in" in run.err
