"""What a restoring model is told of each frame: its codec's damage, and noise measured once for the clip."""

from collections.abc import Sequence

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.imaging.units import to_dtype
from psyco_numba.io.video.clips import Frame, Raster
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.options import Options

_TO_RGB = np.array([[1, 0, 1.402], [1, -0.344, -0.714], [1, 1.772, 0]], np.float32)  # any matrix would do


class Diagnosis:
    def __init__(self, samples: Sequence[Frame], raster: Raster, options: Options) -> None:
        self._options, self._colour = options, raster.planes >= 3
        self._channels = "rgb" if self._colour else "bands"
        self._measured: Damage | None = None
        shape = (*raster.size, 3) if self._colour else raster.size
        if samples and diagnosis.needs_measuring(options, shape, raster.dtype, self._channels):
            found = sorted((self._measure(each, raster) for each in samples), key=lambda each: each.noise)
            self._measured = found[(len(found) - 1) // 2]._replace(table=(), subsampled=False)

    def _measure(self, frame: Frame, raster: Raster) -> Damage:
        image = _picture(frame.planes, raster)
        header = (frame.damage or Damage())._replace(subsampled=raster.subsampling != (1, 1))
        return diagnosis.measure([image], image.shape, header, dtype=image.dtype, channels=self._channels)

    def told(self, codec: Damage | None) -> Damage | None:
        """For a frame with this damage from its `codec`. Raw frames may show that of an earlier one."""
        if (measured := self._measured) is not None:
            known = codec if codec and codec.lossy else measured
            codec = known._replace(noise=measured.noise, chroma_noise=measured.chroma_noise)
        return self._options.told(codec, rgb=self._colour)


def _picture(planes: list[np.ndarray], raster: Raster) -> np.ndarray:
    """A frame as RGB, in the units of its planes."""
    if raster.planes < 3:
        return planes[0]
    if raster.rgb:
        return np.dstack([planes[2], planes[0], planes[1]])
    (height, width), (down, across) = planes[0].shape, raster.subsampling
    chroma = (plane.repeat(down, axis=0).repeat(across, axis=1)[:height, :width] for plane in planes[1:3])
    centred = np.dstack([planes[0], *chroma]) - np.array([0, 1, 1], np.float32) * 2 ** (raster.bits - 1)
    return to_dtype(centred @ _TO_RGB.T, raster.dtype)
