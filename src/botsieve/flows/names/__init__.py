"""Names in traffic: what devices look up, ask servers for, and call themselves."""
