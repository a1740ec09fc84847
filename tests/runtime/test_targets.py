"""The same kernel source, compiled for CPUs with narrower vectors than this one may have."""

import os
import subprocess
import sys

import pytest

from psyco_numba.runtime.vectors import LANES

TARGETS = {"generic": "", "haswell": "+avx,+avx2,+fma"}
TWINS = (  # each further kernel would take seconds to compile
    "tests/models/test_twins.py::test_cascade",
    "tests/cascade/test_bytes.py::test_a_product_of_bytes_is_exact_until_it_saturates",
    "tests/cascade/test_bytes.py::test_folding_into_bytes_matches_numpy",
)


@pytest.mark.parametrize("name", TARGETS)
def test_twins_agree(root, name):
    features = TARGETS[name]
    if features and LANES == 16:
        pytest.skip("this CPU's vectors are no wider")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-n", "0", "-p", "no:cacheprovider", *TWINS],
        cwd=root,
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        stdout=subprocess.PIPE,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-3000:]
