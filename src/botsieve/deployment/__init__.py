"""A real federation: a coordinator and its gateways, on Flower's fleet protocol over TLS."""

import logging
import os

# Flower reads these as it is imported, and would otherwise call its makers' servers.
os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}

log = logging.getLogger("botsieve.federation")
