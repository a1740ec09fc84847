"""Imports point down the list of layers."""

import ast

import pytest

import psyco_numba

LAYERS = [
    {"__init__", "__main__"},
    {"cli"},
    {"serve"},
    {"warming"},
    {"jobs", "dask"},
    {"training", "evaluation", "comparison"},
    {"pipeline"},
    {"references", "merging"},
    {"models"},
    {"anchored", "cascade", "apr"},
    {"align"},
    {"fold"},
    {"engine"},
    {"io"},
    {"imaging"},
    {"runtime"},
    {"errors"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}
SIDEWAYS = {("dask", "jobs"), ("jobs", "dask")}


def imported_by(source):
    """The dotted name of everything that `source` imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def violations(part, source):
    for name in imported_by(source):
        top, _, rest = name.partition(".")
        other = rest.partition(".")[0]
        if top == "psyco_numba":
            if other != part and DEPTH.get(other, 0) <= DEPTH[part] and (part, other) not in SIDEWAYS:
                yield name
        elif top == "bench" or (top in ("typer", "rich") and part != "cli"):
            yield name


def test_imports_point_down(root):
    package = root / "psyco_numba"
    found = [
        (path.relative_to(package).as_posix(), name)
        for path in package.rglob("*.py")
        for name in violations(path.relative_to(package).parts[0].removesuffix(".py"), path.read_bytes())
    ]
    assert found == []


@pytest.mark.parametrize(
    "source",
    [
        "from psyco_numba import models",
        "def f():\n import psyco_numba.apr.hog",
        "import rich",
        "import psyco_numba",
    ],
)
def test_the_check_sees_a_wrong_import(source):
    assert len(list(violations("cascade", source))) == 1


def test_only_the_driver_is_parallel(root):
    users = {path.name for path in (root / "psyco_numba").rglob("*.py") if b"prange(" in path.read_bytes()}
    assert users == {"driver.py"}


@pytest.mark.parametrize("name", psyco_numba.__all__)
def test_public_names_resolve_and_are_documented(name):
    assert getattr(psyco_numba, name).__doc__
