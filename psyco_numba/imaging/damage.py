"""What is known of the harm that an image has come to. Importing this loads neither NumPy nor Numba."""

from typing import NamedTuple

WHITE_LUMA, WHITE_CHROMA = 0.6686, 1.4142
"""The noise in luma and in a colour difference (R - G), if R, G and B each have their own of sigma 1."""
_NEARLY_WHITE = 0.8  # of the noise that chroma would then have, beside that of luma


class Damage(NamedTuple):
    """The numbers that a restoring model is told. `Damage()` says that the image is clean.

    Where nothing is known, functions take None in its place. Steps and noise are in the image's own units.
    A step is that of a quantiser of orthonormal DCT coefficients.
    """

    step: float = 0.0
    """Of luma in a codec with 8x8 blocks and no deblocking, such as JPEG: the mean of its lowest 4x4."""
    chroma_step: float = 0.0
    """The same for Cb and Cr."""
    deblocked_step: float = 0.0
    """Of a codec that smooths its blocks, such as WebP, H.264, HEIC or AVIF."""
    subsampled: bool = False
    """Whether chroma was stored at half size."""
    noise: float = 0.0
    """In luma or each band: the sigma of white noise that is as strong at a quarter of a cycle a pixel."""
    chroma_noise: float = 0.0
    """The same for R - G and B - G."""
    blur: float = 0.0
    """The sigma, in pixels, of a Gaussian blur to undo."""
    grid: tuple[int, int] = (0, 0)
    """A row and a column, each below 8, at which the blocks of `step` start."""
    table: tuple[float, ...] = ()
    """Luma's 64 steps, row by row, if the pixels were decoded with just these."""
    rate: float = 0.0
    """The file's bits for each pixel, from which a measurement finds a `deblocked_step` that is not known."""
    iso: float = 0.0
    """The camera's ISO speed. A high one lets a measurement of 8-bit pixels take faint grain for noise."""

    @property
    def lossy(self) -> bool:
        """Whether a codec has rounded the image."""
        return bool(self.step or self.chroma_step or self.deblocked_step or self.rate)

    @property
    def white(self) -> bool:
        """Whether R, G and B each have noise of their own, which no codec has mixed."""
        strong = self.chroma_noise * WHITE_LUMA > _NEARLY_WHITE * self.noise * WHITE_CHROMA > 0
        return strong and not (self.lossy or self.subsampled)

    @property
    def harmful(self) -> bool:
        """Whether there is anything to undo."""
        return self.lossy or bool(self.subsampled or self.noise or self.chroma_noise or self.blur)

    def scaled(self, gain: float) -> Damage:
        """The damage of the image times `gain`."""
        sized = ("step", "chroma_step", "deblocked_step", "noise", "chroma_noise")
        changes = {name: getattr(self, name) * gain for name in sized}
        return self._replace(table=tuple(step * gain for step in self.table), **changes)


def mean_step(table: tuple[float, ...]) -> float:
    """The `step` of a table of 64, given row by row."""
    return sum(table[8 * row + column] for row in range(4) for column in range(4)) / 16
