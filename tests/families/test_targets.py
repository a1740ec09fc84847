"""The same kernel source, compiled for CPUs with narrower vectors than this one may have."""

import os
import subprocess
import sys

import pytest
from numba.core.codegen import get_host_cpu_features

TARGETS = {"generic": "", "haswell": "+avx,+avx2,+fma"}


@pytest.mark.parametrize("name", TARGETS)
def test_twins_agree(root, name):
    if not set(TARGETS[name].split(",")) - {""} <= set(get_host_cpu_features().split(",")):
        pytest.skip(f"this CPU cannot run code for {name}")
    environment = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": TARGETS[name]}
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "tests/families/test_twins.py"]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
