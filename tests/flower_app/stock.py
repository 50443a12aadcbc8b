"""A stock SuperLink and its SuperNodes on loopback, with TLS and keys, as the manual has them."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization as forms
from ports import spare_port

from botsieve.deployment import admin, certificates
from botsieve.deployment.folder import Folder
from botsieve.transport.keys import new_key

PATIENCE = 900  # only a failing test waits this long
_PROGRAMS = Path(sys.executable).parent


class Stock:
    def __init__(self, root):
        self.root, self.address, self._processes = root, f"127.0.0.1:{spare_port()}", {}
        self.ca = root / "ca.crt"
        self._environment = os.environ | {
            "PATH": f"{_PROGRAMS}{os.pathsep}{os.environ['PATH']}",
            "FLWR_TELEMETRY_ENABLED": "0",
            "FLWR_DISABLE_UPDATE_CHECK": "1",
        }

    def start(self):
        admin.init(self.root / "tls", "127.0.0.1", 1)  # only for its certificates
        tls, port = Folder(self.root / "tls"), self.address.partition(":")[2]
        self.ca.write_text(certificates.authority_pem(tls))
        (self.root / "admin").mkdir()
        # The only connection, and the default one: Flower's own default starts a simulation.
        (self.root / "admin/config.toml").write_text(
            f'[superlink]\ndefault = "test"\n[superlink.test]\naddress = "{self.address}"\n'
            f'root-certificates = "{self.ca}"\n'
        )
        self._spawn(
            "link", "flower-superlink", "--host", "127.0.0.1", "--port", port,
            "--ssl-ca-certfile", self.ca, "--ssl-certfile", tls.certificate,
            "--ssl-keyfile", tls.certificate, "--enable-supernode-auth",
            "--disable-runtime-dependency-installation",
        )  # fmt: skip

        def listens():
            with suppress(OSError), socket.create_connection(("127.0.0.1", int(port))):
                return True

        self.until(listens)

    def add_node(self, name, config):
        key, path = new_key(), self.root / f"{name}.key"
        ssh = forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()
        path.write_bytes(key.private_bytes(*ssh))
        public = key.public_key().public_bytes(forms.Encoding.OpenSSH, forms.PublicFormat.OpenSSH)
        Path(f"{path}.pub").write_bytes(public)
        self.flwr("supernode", "register", f"{path}.pub", "test", "--name", name)
        self._spawn(
            name, "flower-supernode", "--superlink", self.address, "--root-certificates", self.ca,
            "--auth-supernode-private-key", path, "--host", "127.0.0.1", "--port", spare_port(),
            "--node-config", " ".join(f"{k}={json.dumps(v)}" for k, v in config.items()),
        )  # fmt: skip

    def submit(self, app, config=""):
        return self.flwr("run", app, "test", *(["--run-config", config] if config else []))[
            "run-id"
        ]

    def finish(self, run):
        """Its log, once it has completed."""

        def ended():
            (found,) = self.flwr("list", "test", "--run-id", run)["runs"]
            return found["status"].startswith("finished") and found["status"]

        self._flwr("log", run, "test", "--stream")  # cheaper than asking again and again
        status, log = self.until(ended), self._flwr("log", run, "test", "--show")
        assert status == "finished:completed", log
        return log

    def flwr(self, *arguments):
        answer = json.loads(self._flwr(*arguments, "--format", "json"))
        assert answer["success"], answer
        return answer

    def until(self, holds):
        ends = time.monotonic() + PATIENCE
        while not (found := holds()):
            for name, process in self._processes.items():
                assert process.poll() is None, self.log(name)
            assert time.monotonic() < ends, self.log("link")
            time.sleep(0.2)
        return found

    def log(self, name):
        return (self.root / f"{name}.log").read_text()

    def kill(self, name):
        """With the processes that it has started."""
        process = self._processes.pop(name)
        for id in _family(process.pid):
            with suppress(ProcessLookupError):
                os.kill(id, signal.SIGKILL)
        process.wait()

    def close(self):
        for name in list(self._processes):
            self.kill(name)

    def _flwr(self, *arguments):
        command = [_PROGRAMS / "flwr", *map(str, arguments)]
        done = subprocess.run(
            command, env=self._home("admin"), capture_output=True, text=True, timeout=PATIENCE
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def _spawn(self, name, program, *arguments):
        with open(self.root / f"{name}.log", "ab") as log:
            self._processes[name] = subprocess.Popen(
                [_PROGRAMS / program, *map(str, arguments)],
                env=self._home(name), stdout=log, stderr=log,
            )  # fmt: skip

    def _home(self, name):
        return self._environment | {"FLWR_HOME": str(self.root / name)}


def _family(id):
    """A process and its descendants. Flower starts them outside its own process group."""
    parents, family = {}, [id]
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    return family
