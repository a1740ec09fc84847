import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import psyco_numba as psyco
from psyco_numba.models import catalogue

TRAINED = [
    (name, scale)
    for name in ("psyco-32", "psyco-1024", "fast", "balanced", "best", "photo", "photo-fast")
    for scale in (1, 2, 3, 4)[not name.startswith("photo") :]
]


def rewritten(path, name, header=(), **changes):
    with np.load(catalogue.weights_path(name, 2)) as file:
        arrays = dict(file) | changes
    arrays["header"] = np.array(json.dumps(json.loads(arrays["header"].item()) | dict(header)).encode())
    np.savez(path, **{key: array for key, array in arrays.items() if array is not None})
    return path


@pytest.mark.parametrize(("name", "scale"), TRAINED)
def test_each_shipped_model_came_from_its_committed_recipe(name, scale):
    model, recipe = psyco.load_model(name, scale), catalogue.read_recipe(name, scale)
    assert (model.family, model.scale) == (recipe.pop("family"), scale)
    start, continued = recipe.pop("start", None), recipe.pop("continued", None)
    if continued:
        assert model.recipe["start"] == continued[-1].pop("digest")
        recipe |= continued[-1]
    elif start:  # from that model as it is, or as it was before it was continued
        earlier = catalogue.read_recipe(start["model"], start["scale"]).get("continued", [])
        assert model.recipe["start"] in (
            psyco.load_model(*start.values()).digest,
            *(run["digest"] for run in earlier),
        )
    else:
        assert "start" not in model.recipe
    assert model.recipe["settings"] == recipe
    assert model.recipe.get("steps_taken") == recipe.get("steps")


@pytest.mark.parametrize("name", ["psyco-32", "fast", "bicubic"])
def test_saving_and_pickling_keep_a_model_whole(tmp_path, photo, name):
    model = psyco.load_model(name, 3)
    model.save(tmp_path / "copy")
    for copy in psyco.load_model(tmp_path / "copy"), pickle.loads(pickle.dumps(model)):
        assert (copy.digest, copy.recipe) == (model.digest, model.recipe)
        assert (psyco.upscale(photo[:20], model=copy) == psyco.upscale(photo[:20], model=model)).all()
    with pytest.raises(psyco.InputError, match="already exists"):
        model.save(tmp_path / "copy")


def test_a_model_is_immutable():
    model = psyco.load_model("fast")
    with pytest.raises(AttributeError):
        model.scale = 3
    with pytest.raises(ValueError, match="read-only"):
        model.arrays["stage0_0"][0] = 0


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("fast", {"header": {"version": 3}}, "upgrade psyco-numba"),
        ("fast", {"header": {"family": "other"}}, "family or scale"),
        ("fast", {"header": {"scale": 3}}, "sides"),
        ("fast", {"stage1_2": None}, "'stage1_2' is missing"),
        ("fast", {"stage0_0": np.zeros((3, 3))}, "shape"),
        ("fast", {"stage0_0": np.array([np.nan])}, "finite"),
        ("fast", {"stage0_0": np.array([{}])}, "damaged"),
        ("fast", {"widths": np.array([10**9, 4])}, "widths"),
        ("fast", {"stage0_peaks": np.zeros((2, 20))}, "peak"),
        ("fast", {"stage1_2_bytes": None}, "'stage1_2_bytes' is missing"),
        ("fast", {"header": {"scale": 1}}, "only a cascade that restores"),
        ("photo-fast", {"fine_side": np.array(40)}, "fine_side"),
        ("photo-fast", {"coarse_ranks": np.array([6])}, "ranks"),
        ("psyco-32", {"regressors": np.zeros((31, 36, 20))}, "shape"),
        ("psyco-1024", {"shortlists": np.full((64, 96), 1024)}, "shortlists"),
    ],
)
def test_a_wrong_model_file_gives_one_line(tmp_path, name, changes, message):
    with pytest.raises(psyco.InputError, match=message) as caught:
        psyco.load_model(rewritten(tmp_path / "wrong.npz", name, **changes))
    assert "\n" not in str(caught.value)


def test_an_array_that_claims_a_terabyte_is_refused(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (2**38,)})
    with zipfile.ZipFile(tmp_path / "huge.npz", "w") as archive:
        archive.writestr("header.npy", header.getvalue())
    with pytest.raises(psyco.InputError, match="damaged"):
        psyco.load_model(tmp_path / "huge.npz")


@pytest.mark.parametrize("name", ["fast", "psyco-32"])
def test_a_damaged_file_is_refused_or_loads_unchanged(tmp_path, rng, name):
    original, path, refused = catalogue.weights_path(name, 2).read_bytes(), tmp_path / "damaged.npz", 0
    for trial in range(150):
        data = bytearray(original[: rng.integers(len(original))] if trial % 5 == 0 else original)
        if trial % 5:
            data[rng.integers(-600, 200) if trial % 2 else rng.integers(len(data))] ^= rng.integers(1, 256)
        path.write_bytes(data)
        try:
            assert psyco.load_model(path).digest == psyco.load_model(name, 2).digest
        except psyco.InputError:
            refused += 1
    assert refused > 75


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fastest"], "choose from"),
        (["fast", 5], "ships at"),
        ([3], "a name, a path"),
        (["."], "cannot read"),
    ],
)
def test_a_model_that_cannot_be_found(arguments, message):
    with pytest.raises(psyco.InputError, match=message):
        psyco.load_model(*arguments)
