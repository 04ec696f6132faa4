"""Which slices of a volume carry its label."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import affine_transform

from brainlib.data.slices import Slice
from brainlib.errors import DataError

BY_MASK, BY_RANGE, BY_RULE = "mask", "range", "rule"
MOST_SLICES = 16
LEAST_HEAD = 0.25
RULE = (
    f"up to {MOST_SLICES} evenly spaced slices, among those in which the head has at least "
    f"{LEAST_HEAD:.0%} of its largest area"
)
EVERY_SLICE = slice(None)


def parse_range(text: str) -> slice:
    """`12-20`, `12 to 20`, `12` or `all`. Slices count from 1, and both ends are included."""
    text = str(text).strip().lower()
    if text == "all":
        return EVERY_SLICE
    match = re.fullmatch(r"(\d+)(?:\s*(?:-|\N{EN DASH}|to)\s*(\d+))?", text)
    if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
        raise DataError(
            f"{text!r} is not a range of slices. Write '12 to 20', which a spreadsheet does not "
            "turn into a date, or 'all'. The first slice is 1"
        )
    return slice(int(match[1]) - 1, int(match[2] or match[1]))


def choose_slices(
    slices: Sequence[Slice], stated: slice | None, masks: Sequence[np.ndarray] | None
) -> tuple[list[int], str]:
    """Positions in `slices`, and what chose them. A range narrows a mask."""
    positions = list(range(len(slices)))
    if stated is not None:
        if (stated.stop or 0) > len(slices):
            raise DataError(f"the range ends at slice {stated.stop}, but it has {len(slices)}")
        positions = positions[stated]
    if masks is not None and any(mask.any() for mask in masks):
        if marked := [position for position in positions if masks[position].any()]:
            return marked, BY_MASK
        raise DataError("its mask marks nothing in the stated range")
    return (positions, BY_RANGE) if stated is not None else (_by_rule(slices), BY_RULE)


def _by_rule(slices: Sequence[Slice]) -> list[int]:
    # One threshold for the volume: on its own scale, the noise in an empty slice would be bright.
    coarse = [s.values[:: 1 + len(s.values) // 64].astype(float) for s in slices]
    coarse = [-values if s.inverted else values for s, values in zip(slices, coarse, strict=True)]
    dark, bright = np.percentile(np.concatenate(coarse, axis=None), [1, 99.9])
    areas = np.array([np.mean(values > dark + (bright - dark) / 10) for values in coarse])
    with_head = np.flatnonzero(areas >= LEAST_HEAD * areas.max())
    spaced = np.linspace(0, len(with_head) - 1, min(len(with_head), MOST_SLICES))
    return with_head[np.rint(spaced).astype(int)].tolist()


def mask_on(slices: Sequence[Slice], voxels: np.ndarray, affine: np.ndarray) -> list[np.ndarray]:
    """A mask's voxels at each slice's place in the body, whichever way round either is stored."""
    marked, to_mask = (voxels > 0).view(np.uint8), np.linalg.inv(affine)
    masks = []
    for one in slices:
        if one.steps is None or one.origin is None:
            raise DataError("it does not say where its slices lie, so its mask cannot be placed")
        steps, first = one.steps @ to_mask[:3, :3].T, (to_mask @ [*one.origin, 1])[:3]
        ends = np.array([first, first + (np.array(one.values.shape) - 1) @ steps])
        nearest = np.rint(ends)
        on_grid = np.allclose(ends, nearest, atol=0.1) and np.allclose(
            np.abs(steps).sum(axis=1), 1, atol=0.01
        )
        if not on_grid or (nearest < 0).any() or (nearest >= marked.shape).any():
            raise DataError("its mask is not on the same grid; resample the mask onto the volume")
        moves = np.c_[np.rint(steps).T, np.zeros(3)]
        plane = affine_transform(marked, moves, nearest[0], (*one.values.shape, 1), order=0)
        masks.append(plane[..., 0] > 0)
    return masks
