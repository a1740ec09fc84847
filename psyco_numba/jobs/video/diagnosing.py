"""What a restoring model is told of each frame: its codec's damage, and noise measured once for the clip."""

from collections.abc import Sequence

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.units import to_dtype
from psyco_numba.io.video.clips import Frame, Raster
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.options import Options

_LONGEST_SIDE = 1024  # of the middle of a frame, which is all that is measured
_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344, -0.714], [1, 1.772, 0]], np.float32)  # any matrix would do


class Diagnosis:
    def __init__(self, samples: Sequence[Frame], raster: Raster, options: Options) -> None:
        self._options, self._colour = options, raster.planes >= 3
        self._measured: Damage | None = None
        channels, shape = ("rgb", (*raster.size, 3)) if self._colour else ("bands", raster.size)
        if samples and diagnosis.needs_measuring(options, shape, raster.dtype, channels):
            found = []
            for sample in samples:
                image = _picture(sample.planes, raster)
                found.append(
                    diagnosis.measure(
                        [image], image.shape, sample.damage, dtype=image.dtype, channels=channels
                    )
                )
            self._measured = sorted(found, key=lambda each: each.noise)[(len(found) - 1) // 2]

    def told(self, codec: Damage | None) -> Damage | None:
        """For a frame with this damage from its `codec`."""
        if self._measured is not None:
            noises = {"noise": self._measured.noise, "chroma_noise": self._measured.chroma_noise}
            codec = (
                self._measured._replace(table=()) if codec in (None, Damage()) else codec._replace(**noises)
            )  # type: ignore[union-attr, arg-type]
        return self._options.told(codec, rgb=self._colour)


def _picture(planes: list[np.ndarray], raster: Raster) -> np.ndarray:
    """The middle of a frame, as RGB in the units of its planes."""
    starts = [max(side - _LONGEST_SIDE, 0) // 32 * 16 for side in planes[0].shape]
    rows, columns = (
        np.arange(start, min(start + _LONGEST_SIDE, side))
        for start, side in zip(starts, planes[0].shape, strict=True)
    )
    luma = planes[0][rows][:, columns]
    if raster.planes < 3:
        return luma
    others = [
        plane[rows // raster.subsampling[0]][:, columns // raster.subsampling[1]] for plane in planes[1:3]
    ]
    if raster.rgb:
        return np.dstack([others[1], luma, others[0]])
    centred = np.dstack([luma, *others]) - np.array([0, 1, 1], np.float32) * 2 ** (raster.bits - 1)
    return to_dtype(centred @ _TO_RGB.T, raster.dtype)
