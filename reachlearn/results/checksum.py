"""A CRC-32 of all the bytes of a result file, which can be verified before the HDF5 library reads any of them.

It is the dataset `/checksum`: a marker, by which it is found, and the CRC-32 of the file without these four bytes.
"""

import zlib
from typing import BinaryIO

import h5py
import numpy as np

_MARKER = b"reachlearn crc32"
_CHECKSUM_BYTES = 4
_BLOCK_BYTES = 1 << 20


def reserve_checksum(file: h5py.File) -> None:
    """Create the dataset. It must be the file's first, so that it lies within the first block."""
    file.attrs["checksum"] = "crc32"
    file["checksum"] = np.frombuffer(_MARKER + bytes(_CHECKSUM_BYTES), np.uint8)


def _compute_checksum(file: BinaryIO) -> tuple[int, bytes, bytes] | None:
    """Return the checksum's offset, its stored value and its computed value; or None if there is no marker."""
    file.seek(0)
    before, marker, after = file.read(_BLOCK_BYTES).partition(_MARKER)
    if not marker:
        return None
    checksum = zlib.crc32(before + marker + after[_CHECKSUM_BYTES:])
    while block := file.read(_BLOCK_BYTES):
        checksum = zlib.crc32(block, checksum)
    return len(before + marker), after[:_CHECKSUM_BYTES], checksum.to_bytes(_CHECKSUM_BYTES, "little")


def write_checksum(file: BinaryIO) -> None:
    """Fill in the checksum that was reserved, once the HDF5 library has closed the file."""
    checksum = _compute_checksum(file)
    assert checksum
    offset, _, computed = checksum
    file.seek(offset)
    file.write(computed)


def verify_checksum(file: BinaryIO) -> bool | None:
    """Return whether the content matches the checksum, or None if the file has none."""
    checksum = _compute_checksum(file)
    return None if checksum is None else checksum[1] == checksum[2]
