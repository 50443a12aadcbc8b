import numpy as np
import pytest
import zstandard

from botsieve.errors import InputError
from botsieve.storage import archive, quick_archive

STORED = archive.Stored({"name": "a"}, {"counts": np.arange(5000)})


def test_it_is_a_zip_in_a_zstandard_frame_and_a_plain_zip_opens_too():
    packed = quick_archive.pack("notes", STORED)
    for data in packed, zstandard.decompress(packed):
        assert (quick_archive.unpack("notes", data, "it").arrays["counts"] == np.arange(5000)).all()


@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:4] + b"\xff" * 99])
def test_damage_is_named(damage):
    with pytest.raises(InputError, match="the file"):
        quick_archive.unpack("notes", damage(quick_archive.pack("notes", STORED)), "the file")
