"""A fork at each point of another thread's first call where that thread holds a lock."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import faulthandler, os, sys, threading, time
import numpy as np
import psyco_numba as psyco

def work():
    return psyco.upscale(np.zeros((150, 200), np.uint8), model="fast", threads=2).shape

def dawdle(frame, event, _):
    place = f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name} from {frame.f_back.f_code.co_name}"
    if place.startswith(sys.argv[1]) and place.endswith(sys.argv[2]):
        sys.settrace(None)
        arrived.set()
        time.sleep(0.2)

arrived = threading.Event()
threading.settrace(dawdle)
threading.Thread(target=work).start()
assert arrived.wait(100)
if not (child := os.fork()):
    faulthandler.dump_traceback_later(100, exit=True)
    os._exit(work() != (300, 400))
assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("function", "caller"),
    [
        ("numba:<module>", ""),
        ("psyco_numba.cascade:<module>", ""),
        ("psyco_numba.", "__get__"),  # a cached property
        ("numba.np.ufunc.parallel:_load_threading_functions", ""),
    ],
)
def test_the_child_can_upscale(function, caller):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT, function, caller]
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stderr) == (0, "")
