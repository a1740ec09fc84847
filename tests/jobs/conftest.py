import pytest
from PIL import Image


@pytest.fixture
def album(tmp_path, photo, monkeypatch):
    """Works in a folder that holds in/a.png, in/b.JPG and in/sub/c.png."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in" / "sub").mkdir(parents=True)
    for index, name in enumerate(("a.png", "b.JPG", "sub/c.png")):
        Image.fromarray(photo[20 * index :, 100:130][:20]).save(tmp_path / "in" / name)
    return tmp_path


@pytest.fixture
def run(psyco_cli, album):
    """`psyco upscale` in that folder, with a model that costs nothing."""
    return lambda *arguments: psyco_cli("upscale", "-m", "bicubic", *arguments)
