"""The services that training left out for each device, because they looked like attacks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from ...features.context.services import SERVICE_BITS

NO_DEVICE = ""  # the key of flows without addresses


@dataclass(frozen=True, eq=False)
class LeftOut:
    """Merely lacking them is not enough: a pool of high ports, or the site-wide profile with other
    devices' use of the same service, would pass them."""

    devices: tuple[str, ...] = ()
    # Ascending. Each has a position in `devices`, above the bits of a service.
    pairs: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))

    @classmethod
    def of(cls, found: pl.DataFrame) -> Self:
        """From rows of a `device` and a `service`."""
        keys = found["device"].fill_null(NO_DEVICE)
        devices = tuple(keys.unique().sort())
        return cls(devices, np.unique(_pairs(devices, keys, found["service"].to_numpy())))

    def rows(self) -> pl.DataFrame:
        """The reverse of `of`."""
        devices = pl.Series(self.devices, dtype=pl.String).gather(self.pairs >> SERVICE_BITS)
        services = (self.pairs & (1 << SERVICE_BITS) - 1).astype(np.int32)
        return pl.DataFrame({"device": devices, "service": services})

    def holds(self, keys: pl.Series | None, services: np.ndarray) -> np.ndarray:
        """`keys` may be None where none of them is among the `devices`."""
        if keys is None or not len(self.pairs):
            return np.zeros(len(services), np.bool_)
        wanted = _pairs(self.devices, keys.fill_null(NO_DEVICE), services)
        return self.pairs.take(np.searchsorted(self.pairs, wanted), mode="clip") == wanted

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {"left_out": self.pairs}

    @classmethod
    def from_arrays(cls, devices: Sequence[str], arrays: Mapping[str, np.ndarray]) -> Self:
        pairs = arrays.get("left_out", np.empty(0, np.int64))
        if pairs.dtype != np.int64 or pairs.ndim != 1 or len(set(devices)) < len(devices):
            raise ValueError("the services that were left out have the wrong type or size")
        return cls(tuple(devices), np.sort(pairs))


def _pairs(devices: tuple[str, ...], keys: pl.Series, services: np.ndarray) -> np.ndarray:
    if len(keys) == 1:  # as for each alert, and a thousand times quicker
        return (
            devices.index(keys[0]) if keys[0] in devices else -1
        ) << SERVICE_BITS | services.astype(np.int64)
    positions = pl.Series(range(len(devices)), dtype=pl.Int64)
    position = keys.replace_strict(pl.Series(devices, dtype=pl.String), positions, default=-1)
    return position.cast(pl.Int64).to_numpy() << SERVICE_BITS | services
