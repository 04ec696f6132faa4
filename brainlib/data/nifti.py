"""NIfTI volumes, plain or gzipped."""

import gzip
import io

import nibabel
import numpy as np

from brainlib.data.slices import UP, Slice, check_finite, check_size
from brainlib.errors import DataError

TO_DICOM_AXES = np.diag([-1, -1, 1, 1])  # NIfTI counts toward the right and the front
THICK = 1.5  # times the next spacing: such an axis is the one along which slices were acquired


def decode_voxels(content: bytes) -> tuple[np.ndarray, np.ndarray]:
    """The 3-D values, and the affine map from their indices to the body."""
    file = io.BytesIO(content)
    stream = gzip.GzipFile(fileobj=file) if content.startswith(b"\x1f\x8b") else file
    kind = nibabel.Nifti2Image if stream.read(7)[4:] == b"n+2" else nibabel.Nifti1Image
    stream.seek(0)
    image = kind.from_stream(stream)
    shape = (*image.shape, 1, 1)[:3]
    if (volumes := int(np.prod(image.shape[3:]))) > 1:
        raise DataError(f"it holds {volumes} volumes; save each as a file of its own")
    check_size(*sorted(shape, reverse=True))
    values = np.asarray(image.dataobj).reshape(shape)
    stream.read(1)  # gzip checks its checksum only at the end
    check_finite(values)
    return values, TO_DICOM_AXES @ image.affine


def decode_nifti(content: bytes) -> list[Slice]:
    """Slices in the order of the file: in the plane of acquisition if they are thick, or axial."""
    values, affine = decode_voxels(content)
    moves, origin = affine[:3, :3].T, affine[:3, 3]
    spacing = np.linalg.norm(moves, axis=1)
    if min(values.shape) == 1:
        axis = int(np.argmin(values.shape))
    elif spacing.max() >= THICK * np.median(spacing):
        axis = int(spacing.argmax())
    else:
        axis = int(np.abs(moves[:, UP] / spacing).argmax())
    steps = np.delete(moves, axis, axis=0)
    planes = np.moveaxis(values, axis, 0)
    return [Slice(plane, steps, origin + n * moves[axis]) for n, plane in enumerate(planes)]
