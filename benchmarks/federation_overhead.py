"""A round's time beside stock Flower's: the same sites, weights, TLS and keys, on loopback.

    python benchmarks/federation_overhead.py [TON_IOT_CSV]

Stock Flower only echoes the weights. Ours also trains, judges, checkpoints and publishes, so its
figure is more than its overhead.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from federation_bench import Bench
from loopback import spare_port

import botsieve
from botsieve.deployment import admin, certificates
from botsieve.deployment.folder import Folder

SITES, OUR_ROUNDS, STOCK_ROUNDS = 3, 100, 5

PROJECT = """
[project]
name = "echo"
version = "1.0.0"
[tool.flwr.app]
publisher = "benchmark"
[tool.flwr.app.components]
serverapp = "echo:server"
clientapp = "echo:client"
"""
APP = """
import time
import numpy as np
from flwr.app import ArrayRecord, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp

client = ClientApp()
server = ServerApp()

@client.train()
def train(message, context):
    (weights,) = message.content["weights"].to_numpy_ndarrays()
    return Message(RecordDict({{"weights": ArrayRecord([weights + 1])}}), reply_to=message)

@server.main()
def main(grid, context):
    while len(nodes := list(grid.get_node_ids())) < {sites}:
        time.sleep(0.2)
    weights, ends = np.random.default_rng(0).random({size}, np.float32), []
    for _ in range({rounds} + 1):
        content = RecordDict({{"weights": ArrayRecord([weights])}})
        replies = list(grid.send_and_receive([Message(content, n, "train") for n in nodes]))
        weights = np.mean([r.content["weights"].to_numpy_ndarrays()[0] for r in replies], axis=0)
        ends.append(time.monotonic())
    np.save({out!r}, np.diff(ends))
"""


def ours(source):
    with Bench() as bench:
        bench.shards(SITES, source)
        admin.init(bench.folder, "127.0.0.1", spare_port())
        for n in range(SITES):
            bench.gateway(n)
        options = "--rounds", OUR_ROUNDS, "--min-sites", SITES
        assert bench.botsieve("serve", "serve", bench.folder, *options).wait() == 0
        size = botsieve.load(bench.folder / "model.botsieve").parts[0].network.size
        return bench.round_seconds(), size


def stock(size):
    with Bench() as bench:
        root, port, tools = bench.root, spare_port(), Path(sys.executable).parent
        admin.init(bench.folder, "127.0.0.1", port)
        folder, authority, out = Folder(bench.folder), root / "ca.crt", root / "seconds.npy"
        authority.write_text(certificates.authority_pem(folder))
        (app := root / "app").mkdir()
        (app / "pyproject.toml").write_text(PROJECT)
        (app / "echo.py").write_text(
            APP.format(sites=SITES, size=size, rounds=STOCK_ROUNDS, out=str(out))
        )
        (root / "config.toml").write_text(
            f'[superlink.bench]\naddress = "127.0.0.1:{port}"\nroot-certificates = "{authority}"\n'
        )
        env = os.environ | {"FLWR_HOME": str(root), "PATH": f"{tools}:{os.environ['PATH']}"}
        link = bench.spawn(
            "link", "flower-superlink", "--host", "127.0.0.1", "--port", port,
            "--fleet-api-address", f"127.0.0.1:{spare_port()}",
            "--control-api-address", f"127.0.0.1:{spare_port()}",
            "--ssl-ca-certfile", authority, "--ssl-certfile", folder.certificate,
            "--ssl-keyfile", folder.certificate, "--enable-supernode-auth",
            "--disable-runtime-dependency-installation", env=env,
        )  # fmt: skip

        def wait_for(ready):
            ends = time.monotonic() + 30 * STOCK_ROUNDS
            while not ready():
                assert link.poll() is None and time.monotonic() < ends, logs()
                time.sleep(0.5)

        def logs():
            return "\n".join(log.read_text()[-1500:] for log in root.glob("*.log"))

        wait_for(lambda: "Uvicorn running" in logs())
        for n in range(SITES):
            key = root / f"key-{n}"
            subprocess.run(["ssh-keygen", "-qt", "ecdsa", "-N", "", "-f", key], check=True)
            register = "flwr", "supernode", "register", f"{key}.pub", "bench"
            assert bench.spawn("flwr", *register, env=env).wait() == 0, logs()
            bench.spawn(
                f"node-{n}", "flower-supernode", "--superlink", f"127.0.0.1:{port}",
                "--root-certificates", authority, "--auth-supernode-private-key", key,
                "--port", spare_port(), env=env,
            )  # fmt: skip
        assert bench.spawn("flwr", "flwr", "run", app, "bench", env=env).wait() == 0, logs()
        wait_for(out.exists)
        return np.load(out)


if __name__ == "__main__":
    our_seconds, size = ours(sys.argv[1] if sys.argv[1:] else None)
    stock_seconds = stock(size)
    print(f"{SITES} sites, {size:,} weights")
    for name, seconds in ("botsieve", our_seconds), ("stock Flower", stock_seconds):
        print(f"{name:13} mean {seconds.mean():.3f} s, {seconds.min():.3f} to {seconds.max():.3f}")
    print(f"our mean over stock's quickest: {our_seconds.mean() / stock_seconds.min():.3f}")
