"""What a coordinator knows of a gateway without asking it."""

import math
import time
from dataclasses import dataclass


@dataclass
class Presence:
    """What a gateway's calls have shown."""

    last_seen: float = 0.0
    lease: float = -math.inf  # on the monotonic clock
    outdated: bool = False  # whether its last call was in the protocol of 0.2.0
    # The rest is its news, in the order of `Gateway.headers`.
    rows: str = ""  # changes when the site's rows do, and says nothing else of them
    model: str = ""  # the fingerprint of the shared network that it holds
    catalogue: str = ""  # and of its catalogue
    own_model: bool = False  # whether it runs a model of its own
    offer: str = ""  # the fingerprint of the peers that it offers
    peers: str = ""  # and of the shared ones that it holds
    incidents: str = ""  # and of its report of incidents; empty unless it has opted in

    @property
    def online(self) -> bool:
        return time.monotonic() < self.lease
