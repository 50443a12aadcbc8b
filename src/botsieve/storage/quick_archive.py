"""An archive that is saved every few seconds. Zstandard packs it whole, since the zip's own deflate
would take more time than detection does. It is for our own files, and never for what is received.
"""

import io
import sys
import zipfile

from ..errors import InputError
from . import archive
from .archive import MAX_UNPACKED_BYTES, Stored
from .versions import Kind

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_FRAME_START = b"\x28\xb5\x2f\xfd"


def pack(kind: Kind[Stored] | str, stored: Stored) -> bytes:
    return zstd.compress(archive.pack(kind, stored, zipfile.ZIP_STORED), 1)


def unpack(kind: Kind[Stored] | str, data: bytes, origin: str) -> Stored:
    """It also takes a plain archive."""
    if data.startswith(_FRAME_START):
        try:
            # What is cut short, here or on the disk, is no whole zip and is refused below.
            data = zstd.ZstdDecompressor().decompress(data, MAX_UNPACKED_BYTES)
        except zstd.ZstdError as error:
            raise InputError(f"{origin} is damaged ({error}).") from error
    # The ledger's manifest has a place for each of the sensor's logs, which may be of many years.
    return archive.unpack(kind, io.BytesIO(data), origin, manifest_limit=MAX_UNPACKED_BYTES)
