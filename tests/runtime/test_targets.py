"""The same kernel source, compiled for CPUs with narrower vectors than this one may have."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
from numba.core.codegen import get_host_cpu_features

TARGETS = {"generic": "", "haswell": "+avx,+avx2,+fma"}


@pytest.fixture(scope="module")
def runs(root):
    """A test process for each target that this CPU can run. They compile side by side."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/models/test_twins.py"]
    with ExitStack() as stack:
        started = {}
        for name, features in TARGETS.items():
            if set(features.split(",")) - {""} <= set(get_host_cpu_features().split(",")):
                environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
                process = subprocess.Popen(
                    command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True
                )
                started[name] = stack.enter_context(process)
        yield started


@pytest.mark.parametrize("name", TARGETS)
def test_twins_agree(runs, name):
    if name not in runs:
        pytest.skip(f"this CPU cannot run code for {name}")
    report, _ = runs[name].communicate()
    assert runs[name].returncode == 0, report[-3000:]
