"""A slice as its file stores it, and how it becomes upright 8-bit gray."""

from dataclasses import dataclass

import numpy as np

from brainlib.errors import DataError

MAX_PIXELS = 8192 * 8192
MAX_VOXELS = 512 * 512 * 2048
LEFT, BACK, UP = range(3)  # DICOM's axes of the body
# For the axis that a slice cuts: where its rows should lead, and where its columns.
UPRIGHT = {
    UP: ((0, 1, 0), (1, 0, 0)),
    BACK: ((0, 0, -1), (1, 0, 0)),
    LEFT: ((0, 0, -1), (0, 1, 0)),
}


@dataclass(frozen=True, eq=False)
class Slice:
    """Its values after any rescale, and where it lies, as far as the file says.

    Attributes:
        steps: (2, 3), the move in the body from one row to the next, and from one column to the
            next, in millimeters along `LEFT`, `BACK` and `UP`.
        origin: where in the body the first pixel lies.
        window: the values that become black and white. By default, the lowest and the highest.
    """

    values: np.ndarray
    steps: np.ndarray | None = None
    origin: np.ndarray | None = None
    window: tuple[float, float] | None = None
    inverted: bool = False

    def gray(self) -> np.ndarray:
        pixels = stretch(self.values, self.window)
        return 255 - pixels if self.inverted else pixels

    def upright(self, image: np.ndarray) -> np.ndarray:
        """`image`, which lies as this slice does, turned as radiologists view it.

        The face is up in an axial slice and to the left in a sagittal one. The person's left is on
        the right. Only quarter turns and mirrors are used, so no pixel is interpolated.
        """
        if self.steps is None:
            return image
        wanted = np.array(UPRIGHT[int(np.abs(np.cross(*self.steps)).argmax())])
        along = self.steps @ wanted.T
        if abs(along[0, 1] * along[1, 0]) > abs(along[0, 0] * along[1, 1]):
            image, along = image.T, along[::-1]
        down, across = np.where(np.diag(along) < 0, -1, 1)
        return np.ascontiguousarray(image[::down, ::across])


def stretch(values: np.ndarray, window: tuple[float, float] | None = None) -> np.ndarray:
    values = values.astype(np.float32)
    check_finite(values)
    low, high = window or (values.min(), values.max())
    scaled = (values - low) * (255 / (high - low) if high > low else 0)
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def check_finite(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise DataError("it holds pixels that are not finite numbers")


def check_size(width: int, height: int, slices: int = 1) -> None:
    """Call this with what the header says, before any pixel is decoded."""
    if width * height > MAX_PIXELS:
        raise DataError(f"{width} x {height} is over the limit of {MAX_PIXELS:,} pixels")
    if width * height * slices > MAX_VOXELS:
        raise DataError(f"{width} x {height} x {slices} is over the limit of {MAX_VOXELS:,} voxels")
