"""A model, and its file: plain arrays and a JSON header in an .npz, with no pickle."""

import hashlib
import json
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from psyco_numba.engine.apply import apply_method
from psyco_numba.engine.method import Colour, Method
from psyco_numba.errors import InputError
from psyco_numba.imaging.damage import Damage
from psyco_numba.models.catalogue import scales_for
from psyco_numba.models.families import MODULES, family_module
from psyco_numba.runtime.atomic import atomic_path

FORMAT_VERSION = 2
_LARGEST_FILE = 1 << 30  # bytes once unpacked; the largest shipped model is a hundredth of this


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """An immutable upscaler for one scale. `load_model` and `train` make them."""

    name: str
    family: str
    scale: int
    arrays: Mapping[str, np.ndarray]
    recipe: Mapping[str, Any]
    """The settings that trained it and the size of its training set: never a path or a file name."""
    _method: Method = field(init=False)

    def __post_init__(self) -> None:
        arrays = {key: np.array(array, order="C") for key, array in self.arrays.items()}
        for key, array in arrays.items():
            if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
                raise InputError(f"array {key!r} holds something other than finite numbers")
            array.flags.writeable = False
        object.__setattr__(self, "arrays", MappingProxyType(arrays))
        object.__setattr__(self, "recipe", MappingProxyType(json.loads(json.dumps(dict(self.recipe)))))
        object.__setattr__(self, "_method", family_module(self.family).load(arrays, self.scale))

    def __repr__(self) -> str:
        return f"<Model {self.name!r} x{self.scale}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.name, self.family, self.scale, dict(self.arrays), dict(self.recipe))

    @property
    def halo(self) -> int | None:
        """How many input pixels it reads beyond an output pixel's own; None if it reads the whole image."""
        return self._method.halo

    @property
    def period(self) -> int:
        """A piece of an image gives the same result as the whole if it starts on a multiple of this."""
        return 1 if self._method.halo is None else self._method.period

    @property
    def restores(self) -> bool:
        """Whether it undoes the damage that it is told of."""
        return self._method.halo is not None and self._method.restores

    @cached_property
    def digest(self) -> str:
        """A hash of everything that decides its output."""
        digest = hashlib.sha256(f"{self.family} {self.scale}".encode())
        for key, array in sorted(self.arrays.items()):
            digest.update(f"{key} {array.dtype} {array.shape}".encode() + array.tobytes())
        return digest.hexdigest()

    def apply(
        self,
        image: np.ndarray,
        *,
        rgb: bool = False,
        ycbcr: bool = False,
        damage: Damage | None = None,
        apr: bool = False,
        threads: int | None = None,
    ) -> np.ndarray:
        """Enlarge a finite `(H, W, C)` array that `upscale` has checked, into the same dtype.

        With `rgb` or `ycbcr`, the first three channels are one colour. Otherwise each goes alone.
        """
        if apr and self.halo is not None:
            raise InputError(f"APR works with es, nlm and sc, not with {self.name}")
        colour = Colour.RGB if rgb else Colour.YCBCR if ycbcr else Colour.BANDS
        return apply_method(self._method, self.scale, image, colour, damage, apr, threads)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model file, whole or not at all."""
        header = {
            "version": FORMAT_VERSION,
            "family": self.family,
            "scale": self.scale,
            "recipe": dict(self.recipe),
        }
        with atomic_path(Path(path), overwrite=overwrite) as partial, partial.open("wb") as file:
            np.savez_compressed(
                file, allow_pickle=False, header=np.array(json.dumps(header).encode()), **self.arrays
            )


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of an .npz, refusing one that claims more than it could hold. Raises what zipfile does."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _LARGEST_FILE:
            raise InputError("it unpacks to more than 1 GiB")
        for member in archive.infolist():
            with archive.open(member) as file:
                arrays[member.filename.removesuffix(".npy")] = np.lib.format.read_array(
                    file, allow_pickle=False
                )
                file.read()  # zipfile checks the CRC only at a member's end
    return arrays


def read_model(path: Path, name: str) -> Model:
    """Read and check a model file."""
    try:
        arrays = read_arrays(path)
        header = json.loads(arrays.pop("header").item())
        if header["version"] <= FORMAT_VERSION:
            if header["family"] not in MODULES or header["scale"] not in scales_for(header["family"]):
                raise InputError("its family or scale is unknown")
            return Model(name, header["family"], int(header["scale"]), arrays, header["recipe"])
    except OSError as error:
        raise InputError(f"cannot read model {path}: {error.strerror or error}") from error
    except Exception as error:  # zipfile, zlib, NumPy and json each have their own ways to say this
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} is damaged, or is not a model: {cause}") from error
    raise InputError(
        f"{path} has model format {header['version']}, and this release reads up to {FORMAT_VERSION}: "
        "upgrade psyco-numba"
    )
