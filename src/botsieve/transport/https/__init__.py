"""Both ends of the embedded federation: HTTP over mutual TLS.

Only gateways dial, so a site opens no port. A gateway's `uplink.py` long-polls for a request, and
posts its reply. At the coordinator, `listener.py` accepts the calls and `hub.py` serves them.
"""
