"""Both ends of the embedded federation: HTTP over mutual TLS, which only gateways dial."""
