"""From confirmed incidents to lists for a firewall or a resolver."""
