"""A receiver that redirects, as a login page or a move to HTTPS does."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from botsieve.monitoring.outputs.receivers import send_test


@pytest.mark.slow
@pytest.mark.parametrize("service", ["json", "form", "ntfy"])
@pytest.mark.parametrize("status", [301, 302, 307])
def test_a_redirect_is_no_delivery_and_is_not_followed(service, status):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append(self.path)
            self.send_response(200 if self.path == "/login" else status)
            self.send_header("Location", "/login")
            self.end_headers()

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        (tested,) = send_test(f"{service}://127.0.0.1:{server.server_port}/topic?mode=private")
        server.shutdown()
    assert tested.problem.startswith(f"it answered {status}")
    assert asked and "/login" not in asked
