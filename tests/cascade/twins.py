"""The NumPy twin of a cascade that restores, in float64."""

from functools import partial

import numpy as np
from scipy.ndimage import correlate, maximum_filter, minimum_filter

from psyco_numba.fold.windows import window
from psyco_numba.imaging.damage import Damage
from tests import naive

PAD = 16  # cells, and a multiple of JPEG's block


def conditions(damage, cleaning, patch, y, x, fold):
    contrast, told = np.abs(patch).mean(), damage or Damage(blur=-1)
    features = [min(size, 2.5 * contrast) for size in (told.step / 4, told.noise, told.deblocked_step / 4)]
    features.append(told.blur * contrast)
    if not cleaning:
        return features, 1
    largest = np.abs(features).max()
    down, across = (np.pi / 4 * (2 * at + 1 - start) for at, start in zip((y, x), told.grid, strict=True))
    angles = [-across if fold[1] else across, -down if fold[2] else down][:: -1 if fold[3] else 1]
    features += [features[0] * wave(angle) for angle in angles for wave in (np.cos, np.sin)]
    return features, largest / (largest + 0.1 * contrast + 1e-30)


def bounded(low, result, scale, damage):
    rim = foot = low
    for step in ((0, 1), (1, 0), (1, 1), (1, -1)):
        sides = np.array(
            [[np.roll(low, np.multiply(step, k * way), (0, 1)) for k in (1, 2)] for way in (1, -1)]
        )
        rim, foot = (
            np.maximum(rim, sides.max(axis=1).min(axis=0)),
            np.minimum(foot, sides.min(axis=1).max(axis=0)),
        )
    floor, ceiling = minimum_filter(low - 3 * (rim - low), 3), maximum_filter(low + 3 * (low - foot), 3)
    slack = 3 * damage.noise + 2 * damage.blur * (ceiling - floor)
    up = partial(np.kron, b=np.ones((scale, scale)))
    floor, ceiling = up(floor - slack), up(ceiling + slack)
    result = result.clip(floor, ceiling)
    room = np.minimum(result - floor, ceiling - result)
    spread = partial(correlate, weights=np.outer([1, 2, 2, 2, 1], [1, 2, 2, 2, 1]) / 64)
    share = spread((low - naive.cell_means(result, scale)) / (spread(naive.cell_means(room, scale)) + 1e-30))
    share = up(share.clip(-1, 1)) * np.maximum(1 - 40 * damage.noise / (ceiling - floor + 1e-30), 0)
    return result if damage.blur else result + share * room


def run_filter(arrays, name, shape, guide, chroma, levels, damage):
    """`levels` has a plane of cells for the guide, then one for each of `chroma`."""
    project, hidden, gates, restore = (
        arrays[f"{name}_{part}"] for part in ("project", "hidden", "gates", "restore")
    )
    told, result = damage or Damage(), [plane.copy() for plane in chroma]
    sized = [told.chroma_step / 4, told.deblocked_step / 4, told.chroma_noise, told.noise]
    for (y, x), fold in naive.folds_of(levels[0], 1).items():
        luma, a, b = (
            project[:, : shape.size] @ naive.read([plane], shape, y, x, fold, level[y, x])
            for plane, level in zip((guide, *chroma), levels, strict=True)
        )
        features = np.concatenate([luma, np.ptp([a, 0 * a, b], axis=0), sized])
        features *= len(luma) / (np.abs(features).sum() + 1e-30)
        plain = [1, told.subsampled, damage is None, told.blur]
        own, guided = np.split(gates @ np.maximum(hidden @ np.append(features, plain), 0), 2)
        luma = features[: len(luma)]
        for plane, projections in zip(result, (a, b), strict=True):
            slope = projections @ luma / (luma @ luma + 0.05)
            naive.add([plane], shape, y, x, fold, restore @ (own * projections + guided * luma * slope))
    return result


def restore(arrays, scale, rgb, damage):
    """`rgb` has sides that are multiples of 4."""
    cell = 2 if scale == 1 else 1
    pad, zoom = PAD * cell, scale * cell
    rgb = np.pad(rgb.astype(float), ((pad, pad), (pad, pad), (0, 0)), "symmetric")
    low, sources = rgb @ [0.299, 0.587, 0.114], [rgb[..., channel] - rgb[..., 1] for channel in (0, 2)]
    luma = naive.run_stages(arrays, scale, low, partial(conditions, damage, scale == 1))
    if scale > 1 and not (damage and damage.lossy):
        luma = bounded(low, luma, scale, damage or Damage())

    levels = [naive.cell_means(plane, cell) for plane in (low, *sources)]
    cleaned, coarse_levels = levels[1:], [naive.cell_means(plane) for plane in levels]
    for index in range(len(arrays["coarse_ranks"])):
        cleaned = run_filter(
            arrays, f"coarse{index}", window(2, 6), levels[0], cleaned, coarse_levels, damage
        )
    chroma = [
        naive.enlarge(source, scale) + naive.enlarge(new - old, zoom)
        for source, new, old in zip(sources, cleaned, levels[1:], strict=True)
    ]
    for index in range(len(arrays["fine_ranks"])):
        shape = window(zoom, int(arrays["fine_side"]))
        chroma = run_filter(arrays, f"fine{index}", shape, luma, chroma, levels, damage)
    green = luma - 0.299 * chroma[0] - 0.114 * chroma[1]
    inner = np.s_[pad * scale : -pad * scale]
    result = np.dstack([green + chroma[0], green, green + chroma[1]])
    if scale > 1 and not (damage and damage.lossy):
        floor, ceiling = (each(rgb, (3, 3, 1)) for each in (minimum_filter, maximum_filter))
        slack = 3 * (ceiling - floor + (damage.noise + damage.chroma_noise if damage else 0))
        result = result.clip(
            *(np.kron(each, np.ones((scale, scale, 1))) for each in (floor - slack, ceiling + slack))
        )
    return result[inner, inner]
