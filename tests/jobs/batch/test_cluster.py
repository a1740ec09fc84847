"""Chunked arrays, and batches on a real cluster on the loopback interface."""

import os
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, LocalCluster, WorkerPlugin

import psyco_numba
import psyco_numba.dask
from psyco_numba import InputError

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


def ragged(rng, length):
    cuts = np.sort(rng.integers(0, length + 1, rng.integers(0, 9)))  # some chunks are empty
    return tuple(np.diff([0, *cuts, length]).tolist())


@pytest.mark.parametrize("seed", range(8))
def test_any_chunking_gives_the_single_process_result(photo, seed):
    rng = np.random.default_rng(seed)
    image = photo[: rng.integers(70, 200), : rng.integers(1, 200)]
    image = [
        image,
        image[..., 0],
        np.dstack([image, np.where(image[..., 0] > 120, 255, 0).astype(np.uint8)]),
    ][seed % 3]
    options = {"scale": [2, 1.5, 4, 2.7][seed % 4], "model": "fast", "nodata": 0 if seed > 5 else None}
    chunked = da.from_array(image, tuple(ragged(rng, length) for length in image.shape))
    result = psyco_numba.dask.upscale(chunked, **options)
    np.testing.assert_array_equal(result.compute(), psyco_numba.upscale(image, **options), strict=True)
    assert result.blocks[-1, -1].compute().shape == result.blocks[-1, -1].shape


def test_zarr_in_and_out(tmp_path, photo):
    source = zarr.create_array(tmp_path / "in.zarr", data=photo, chunks=(100, 70, 1))
    result = psyco_numba.dask.upscale(source, 1.5, model="bicubic")
    assert result.chunksize == (150, 105, 3)
    result.to_zarr(tmp_path / "out.zarr")
    np.testing.assert_array_equal(
        zarr.open(tmp_path / "out.zarr")[:], psyco_numba.upscale(photo, 1.5, model="bicubic")
    )


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((9, 9), {"model": "nlm"}, "nlm searches the whole image"),
        ((9, 9), {"model": "es", "scale": 3}, "es searches the whole image"),
        ((9, 9), {"apr": True}, "APR searches the whole image"),
        ((9, 9), {"channels": "rgb"}, "needs 3 channels"),
        ((2, 9, 9, 3), {}, "expected"),
    ],
)
def test_bad_requests_are_refused_before_computing(shape, options, cause):
    with pytest.raises(InputError, match=cause):
        psyco_numba.dask.upscale(da.zeros(shape, dtype=np.uint8), **options)


@pytest.fixture(scope="module")
def client():
    """With no queue on the scheduler every task waits on the one worker, and one death condemns them all."""
    config = {"distributed.scheduler.allowed-failures": 0, "distributed.scheduler.worker-saturation": "inf"}
    config["distributed.deploy.lost-worker-timeout"] = "10m"  # a busy machine is slow to restart it
    with (
        dask.config.set(config),
        LocalCluster(n_workers=1, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_an_array_is_the_same_on_a_cluster(client, photo):
    result = psyco_numba.dask.upscale(da.from_array(photo, (90, 70, 3)), model="fast")
    np.testing.assert_array_equal(client.compute(result).result(60), psyco_numba.upscale(photo, model="fast"))


def test_a_batch_survives_killed_workers_and_the_file_that_kills_them_fails_alone(client, album, psyco_cli):
    class Poison(WorkerPlugin):
        name = "poison"

        def setup(self, worker):
            from psyco_numba.jobs import tasks

            def run(task, *others, run=tasks.run):
                if task.source.name == "a.png":
                    os.kill(os.getpid(), 9)
                return run(task, *others)

            tasks.run = run

    client.register_plugin(Poison())
    Path("in/bad.png").write_text("x")
    psyco_numba.load_model("fast").save("own.npz")
    command = ("upscale", "in", "-r", "-m", "own.npz", "-o")
    status, _, err = psyco_cli(*command, "there", "--scheduler", client.scheduler.address)
    # A file whose report died with the worker is found to be finished, and counts as skipped.
    assert (status, "2 failed" in err) == (1, True)
    assert "a.png: the cluster failed on it: each worker that took it died" in err
    psyco_cli(*command, "here")
    for name in ("b.JPG", "sub/c.png"):
        assert Path("there", name).read_bytes() == Path("here", name).read_bytes()


def test_an_address_of_no_known_kind_is_one_line(album, psyco_cli):
    status, _, err = psyco_cli("upscale", "in", "--scheduler", "bogus://")
    assert (status, err.count("\n"), "cannot reach a Dask scheduler" in err) == (1, 1, True)
