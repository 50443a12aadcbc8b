"""The console: pages rendered on the server, behind a login."""
