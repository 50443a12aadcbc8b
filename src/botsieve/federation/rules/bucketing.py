"""Bucketing (Karimireddy et al. 2022) shuffles the updates and averages them in groups."""

from dataclasses import dataclass

from ...errors import require
from .base import Round, State, Verdict
from .geometry import averaging_by
from .wrapper import Mixer


@dataclass(frozen=True)
class Bucketing(Mixer):
    name = "bucketing"

    bucket_size: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.bucket_size >= 1, "bucket_size", "at least 1", self.bucket_size)

    def aggregate(self, round: Round, state: State) -> tuple[Verdict, State]:
        buckets = round.rng.permutation(len(round.sites)) // self.bucket_size
        mixing = averaging_by(buckets)
        return self.aggregate_mixed(round, state, mixing, buckets, "averaged in a random bucket")
