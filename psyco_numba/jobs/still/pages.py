"""Diagnosing and enlarging one page, whatever its samples and their type."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from psyco_numba.imaging.damage import Damage
from psyco_numba.io.document import Colour, Page
from psyco_numba.io.metadata import microscopy
from psyco_numba.io.samples import narrowed, working_dtype
from psyco_numba.jobs.records import Progress, part_of
from psyco_numba.pipeline import diagnosis
from psyco_numba.pipeline.planning import Plan, restores

Enlarge = Callable[[np.ndarray, str, int], np.ndarray]
"""Upscales `(H, W, C)` pixels, given what their channels mean and the number of their group."""

_DIM_LIGHT = 0.01  # where white is 1


def is_ome(page: Page) -> bool:
    return microscopy.is_ome(microscopy.description_in(page.metadata.tiff_tags))


def channel_groups(page: Page, channels: str) -> list[tuple[list[int], str]]:
    """Which samples are upscaled together, and as what. Alpha goes with each group, to prevent fringes.

    With `channels="bands"` alpha is data like any other band, and hides nothing.
    """
    if channels == "bands":
        return [(list(range(page.shape[2])), "bands")]
    colours = [0, 1, 2] if page.colour is Colour.RGB else []
    bands = [index for index in range(len(colours), page.shape[2]) if index != page.alpha]
    if page.alpha is None:
        groups = [(colours, "rgb"), (bands, "bands")]
    else:
        groups = [(colours and [*colours, page.alpha], "rgba")]
        groups += [([band, page.alpha], "grey-alpha") for band in bands]
    return [group for group in groups if group[0]]


def needs_measuring(page: Page, plan: Plan) -> bool:
    """Whether a page's pixels are searched for damage. Unasked, those of a measurement are not."""
    options, groups = plan.options, channel_groups(page, plan.options.channels)
    description = microscopy.description_in(page.metadata.tiff_tags)
    measurement = len(groups) > 1 or microscopy.is_ome(description) or microscopy.is_imagej(description)
    if plan.copies or (measurement and options.denoise != "auto"):
        return False
    samples, meaning = groups[0]
    return diagnosis.needs_measuring(options, (*page.shape[:2], len(samples)), page.dtype, meaning)


def measured(page: Page, plan: Plan, strips: Iterable[np.ndarray]) -> Damage:
    """The damage that the page's header and its `strips` show, whatever strengths were asked for."""
    (samples, meaning), *others = channel_groups(page, plan.options.channels)
    dtype = working_dtype(page.dtype)
    parts = ((strip[..., samples] if others else strip).astype(dtype, copy=False) for strip in strips)
    shape = *page.shape[:2], len(samples)
    return diagnosis.measure(parts, shape, page.damage, dtype=dtype, channels=meaning, nodata=page.nodata)


def found_damage(page: Page, plan: Plan, strips: Iterable[np.ndarray]) -> Damage | None:
    """What is known of a page's damage. `strips` are read only if it has to be measured."""
    return measured(page, plan, strips) if needs_measuring(page, plan) else page.damage


def finding(damage: Damage | None, plan: Plan) -> str:
    """The damage that was found and is acted on, for a report. Noise given as a number was not found."""
    if damage is None or plan.copies or not restores(plan.options):
        return ""
    return diagnosis.describe(damage._replace(noise=0) if isinstance(plan.options.denoise, float) else damage)


def enlarge_region(
    page: Page,
    plan: Plan,
    block: np.ndarray,
    damage: Damage | None,
    threads: int | None,
    progress: Progress | None = None,
    region: tuple[slice, slice] = (slice(None), slice(None)),
    origin: tuple[int, int] = (0, 0),
) -> np.ndarray:
    """A `region` of the result, from a `block` of `page` that starts at `origin` and covers its window."""
    if plan.copies:
        return plan.upscale_region(block, *region, origin=origin)
    count = len(channel_groups(page, plan.options.channels))

    def enlarge(pixels: np.ndarray, channels: str, group: int) -> np.ndarray:
        return plan.upscale_region(
            pixels,
            *region,
            origin=origin,
            damage=damage,
            progress=part_of(progress, group / count, (group + 1) / count),
            channels=channels,
            nodata=page.nodata,
            threads=threads,
        )

    if not page.light or page.nodata is not None or plan.options.asks_to_restore:  # in its own units
        return enlarge_groups(page, block, plan.options.channels, enlarge)
    # In linear light a highlight's ringing outweighs all round it, so colours are enlarged as logarithms.
    colours, working = slice(page.colour.samples), replace(page, dtype=np.dtype(np.float32))
    block = block.astype(np.float32)
    block[..., colours] = np.arcsinh(block[..., colours] / _DIM_LIGHT)
    result = enlarge_groups(working, block, plan.options.channels, enlarge)
    result[..., colours] = _DIM_LIGHT * np.sinh(result[..., colours].clip(-88, 88))  # which float32 holds
    return narrowed(result, page.dtype, page.white, None)


def enlarge_groups(page: Page, block: np.ndarray, channels: str, enlarge: Enlarge) -> np.ndarray:
    """Apply `enlarge` to each group of samples in some rows of `page`."""
    block = block.astype(working_dtype(page.dtype), copy=False)
    (samples, meaning), *others = channel_groups(page, channels)
    if others:
        first = enlarge(block[..., samples], meaning, 0)
        result = np.empty((*first.shape[:2], page.shape[2]), block.dtype)
        for group, (other_samples, other_meaning) in enumerate(others, 1):
            result[..., other_samples] = enlarge(block[..., other_samples], other_meaning, group)
        result[..., samples] = first
    else:
        result = enlarge(block, meaning, 0)
    if result.dtype != page.dtype or page.packed_bits:
        return narrowed(result, page.dtype, page.white, page.nodata)
    return result


def holding(page: Page, pixels: np.ndarray) -> Page:
    """The page with these `(H, W, C)` pixels, in memory."""
    return replace(page, shape=pixels.shape, strips=lambda: [pixels])
