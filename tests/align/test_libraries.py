import cv2
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from psyco_numba.align import libraries


def counts():
    blas = {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}
    return blas | {cv2.getNumThreads()}


@pytest.fixture(autouse=True)
def four_threads_of_eight(monkeypatch):
    monkeypatch.setattr(libraries, "available_cores", lambda: 8)
    monkeypatch.setattr(libraries, "worker_count", int)
    before = cv2.getNumThreads()
    cv2.setNumThreads(4)
    with threadpool_limits(4, "blas"):
        if counts() != {4}:
            pytest.skip("these libraries were built with no thread count to set")
        yield
    cv2.setNumThreads(before)


def test_calls_that_end_in_the_order_they_began_put_the_counts_back():
    first, second = libraries.library_threads(1), libraries.library_threads(2)
    first.__enter__()
    second.__enter__()
    assert counts() == {1}
    first.__exit__(None, None, None)
    assert counts() == {2}
    second.__exit__(None, None, None)
    assert counts() == {4}


def test_a_limit_never_raises_a_count_and_ends_with_an_error():
    with libraries.library_threads(6):
        assert counts() == {4}
    with pytest.raises(KeyError), libraries.library_threads(1):
        raise KeyError
    assert counts() == {4}
