"""What the benchmarks need in order to talk to a service on loopback. It imports nothing heavy."""

import socket
import socketserver
import threading
import time
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler

_PATIENCE = 300  # seconds


def spare_port(kind=socket.SOCK_STREAM):
    with socket.socket(socket.AF_INET, kind) as spare:
        spare.bind(("127.0.0.1", 0))
        return spare.getsockname()[1]


def fetch(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://127.0.0.1:{port}{path}") as reply:
        return reply.read().decode()


def metrics(port):
    rows = (line.rsplit(" ", 1) for line in fetch(port, "/metrics").splitlines())
    return {name: float(value) for name, value in rows if not name.startswith("#")}


def wait_until(is_ready, is_running, pause=0.05):
    """Return whether a service, which may still be starting, became ready."""
    began = time.monotonic()
    while is_running() and time.monotonic() - began < _PATIENCE:
        time.sleep(pause)
        with suppress(OSError):
            if is_ready():
                return True
    return False


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


class Syslog(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read()


def receiver(handler):
    """The port of one that takes whatever is sent, for as long as this process lasts."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), handler)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_address[1]
