"""An archive that is saved every few seconds. Zstandard packs it whole, since the zip's own deflate
would take more time than detection does. It is for our own files, and never for what is received.
"""

import io
import zipfile

import zstandard

from ..errors import InputError
from . import archive
from .archive import MAX_UNPACKED_BYTES, Stored
from .versions import Kind


def pack(kind: Kind[Stored] | str, stored: Stored) -> bytes:
    return zstandard.compress(archive.pack(kind, stored, zipfile.ZIP_STORED), 1)


def unpack(kind: Kind[Stored] | str, data: bytes, origin: str) -> Stored:
    """It also takes a plain archive."""
    if data.startswith(zstandard.FRAME_HEADER):
        try:
            if zstandard.frame_content_size(data) > MAX_UNPACKED_BYTES:
                raise zstandard.ZstdError("it is too large")
            data = zstandard.decompress(data)
        except zstandard.ZstdError as error:
            raise InputError(f"{origin} is damaged ({error}).") from error
    # The ledger's manifest has a place for each of the sensor's logs, which may be of many years.
    return archive.unpack(kind, io.BytesIO(data), origin, manifest_limit=MAX_UNPACKED_BYTES)
