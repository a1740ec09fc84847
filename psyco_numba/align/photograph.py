"""An image or a reference as float32 planes in about 0..255, whatever its dtype, units and holes."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from psyco_numba.imaging.colour import BLUE, RED
from psyco_numba.imaging.units import to_dtype

Window = tuple[slice, slice]
EVERYTHING = slice(None), slice(None)


class Photograph:
    """Pixels `(H, W, C)`, seen as luma and two chroma planes if `rgb`, else as one plane for each band."""

    def __init__(self, pixels: np.ndarray, *, rgb: bool, alpha: bool, nodata: float | None = None) -> None:
        self.colours = pixels[..., : pixels.shape[2] - alpha]
        self.shape: tuple[int, int] = pixels.shape[:2]
        self.rgb, self.count, self._nodata = rgb, self.colours.shape[2], nodata
        self.valid = np.ones(self.shape, bool)
        """Where all the colours are there to be seen."""
        for band in np.moveaxis(self.colours, 2, 0):
            if pixels.dtype.kind == "f":
                self.valid &= np.isfinite(band)
            if nodata is not None:
                self.valid &= band != nodata
        if alpha:
            self.valid &= pixels[..., -1] > 0

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        """Each band's value at level 0, and its step for one level."""
        if self.colours.dtype == np.uint8 or not self.valid.any():
            return np.zeros(self.count), np.ones(self.count)
        bands = np.moveaxis(self.colours, 2, 0)
        least, most = np.array(
            [(each.min(), each.max()) for each in (band[self.valid] for band in bands)], float
        ).T
        if self.rgb:
            least[:], most[:] = least.min(), most.max()
        return least, np.where(most > least, most / 255 - least / 255, 1)

    @property
    def level_sizes(self) -> np.ndarray:
        """The size of one level of each band, in the image's own units."""
        return self._units[1]

    def holding(self, pixels: np.ndarray) -> Photograph:
        """Other `pixels` of the same kind, such as an enlargement, in the same units as these."""
        other = Photograph(pixels, rgb=self.rgb, alpha=pixels.shape[2] > self.count, nodata=self._nodata)
        other._units = self._units
        return other

    def band(self, index: int, window: Window = EVERYTHING) -> np.ndarray:
        """One of the colours, with its mean in the holes."""
        values, valid = self.colours[window][..., index], self.valid[window]
        if values.dtype != np.uint8:
            zero, step = (unit[index] for unit in self._units)
            values = np.divide(values, step, where=valid, out=np.zeros(values.shape)) - zero / step
        levels = values.astype(np.float32)
        if not valid.all():
            levels[~valid] = levels[valid].mean() if valid.any() else 0
        return levels

    def overall(self, window: Window = EVERYTHING) -> np.ndarray:
        """Luma, or the mean of the bands."""
        return self.mix(self.band(index, window) for index in range(self.count))

    def mix(self, bands: Iterable[np.ndarray]) -> np.ndarray:
        """`overall` of bands that have been read already."""
        weights = (RED, 1 - RED - BLUE, BLUE) if self.rgb else (1 / self.count,) * self.count
        parts = (weight * band for weight, band in zip(weights, bands, strict=True))
        total = next(parts)
        for part in parts:
            total += part
        return total

    def plane(self, index: int, window: Window = EVERYTHING) -> np.ndarray:
        """Luma, red less luma or blue less luma; or a band."""
        if not self.rgb:
            return self.band(index, window)
        return self.band(2 * index - 2, window) - self.overall(window) if index else self.overall(window)

    def as_colours(self, changes: np.ndarray) -> np.ndarray:
        """Changes to the planes, `(C, h, w)`, as changes `(h, w, C)` to the pixels in their own units."""
        if self.rgb:
            brightness, red, blue = changes
            changes = brightness + np.stack([red, -(RED * red + BLUE * blue) / (1 - RED - BLUE), blue])
        colours = np.stack([*changes], axis=2)
        return colours if self.colours.dtype == np.uint8 else colours * self._units[1]

    def add(self, changes: np.ndarray, pixels: np.ndarray) -> None:
        """Add `changes` to the planes of `pixels` `(h, w, C)`. No sample gains or loses the no-data value."""
        colours, nodata = pixels[..., : self.count], self._nodata
        changed = to_dtype(colours + self.as_colours(changes), pixels.dtype)
        np.copyto(
            colours, changed, where=True if nodata is None else (colours != nodata) & (changed != nodata)
        )
