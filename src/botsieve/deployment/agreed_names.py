"""Gives the class names in the sites' descriptions one spelling, and bounds their size."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..detector.part import DISPUTED
from ..federation.messages import Cohort, Description, Failure, Reply, Request
from .spelling import respell

# Of one site's names together. Every site's go into one manifest, whose size is bounded.
MAX_NAMES_BYTES = 6000


@dataclass(frozen=True)
class AgreedNames:
    """A cohort whose descriptions spell each class alike, and as `agreed` does."""

    cohort: Cohort
    agreed: tuple[str, ...]

    def sites(self) -> Sequence[str]:
        return self.cohort.sites()

    def ask(self, requests: Mapping[str, Request]) -> Mapping[str, Reply | Failure]:
        replies = {site: _bounded(reply) for site, reply in self.cohort.ask(requests).items()}
        described = {site: r for site, r in replies.items() if isinstance(r, Description)}
        spelt = respell((name for r in described.values() for name in r.classes), self.agreed)
        return replies | {
            site: replace(reply, classes=tuple(sorted({spelt[name] for name in reply.classes})))
            for site, reply in described.items()
        }


def _bounded(reply: Reply | Failure) -> Reply | Failure:
    if isinstance(reply, Description) and len(json.dumps(reply.classes)) > MAX_NAMES_BYTES:
        return Failure(f"its class names take over {MAX_NAMES_BYTES:,} bytes; use --rename")
    if isinstance(reply, Description) and any(name.endswith(DISPUTED) for name in reply.classes):
        return Failure(f"a class's name ends in {DISPUTED.strip()!r}; use --rename")
    return reply
