"""A real federation: a coordinator and its gateways, over HTTPS with mutual TLS."""

import logging

log = logging.getLogger("botsieve.federation")
