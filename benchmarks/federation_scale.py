"""Gateway processes, thirty by default, for 200 rounds: memory, time and bytes. Each takes 300 MB.

python benchmarks/federation_scale.py [SITES [TON_IOT_CSV]]
"""

import sys
import time

from federation_bench import Bench, cpu_seconds, megabytes
from loopback import spare_port

from botsieve.deployment import admin
from botsieve.deployment.folder import Folder
from botsieve.deployment.learning import Learning
from botsieve.deployment.status import status
from botsieve.federation.messages import Train
from botsieve.transport import wire

IDLE_SECONDS = 30


def measure(sites, source):
    with Bench() as bench:
        bench.shards(sites, source)
        admin.init(bench.folder, "127.0.0.1", spare_port())
        coordinator = bench.botsieve("serve", "serve", bench.folder, "--min-sites", sites)
        while not status(bench.folder).activity.startswith("waiting"):
            time.sleep(0.2)
        print(f"coordinator alone: {megabytes(coordinator):.0f} MB")
        gateways = [bench.gateway(n) for n in range(sites - 1)]
        while sum(site.online for site in status(bench.folder).sites) < sites - 1:
            time.sleep(0.5)
        print(f"with {sites - 1} connected: {megabytes(coordinator):.1f} MB")
        gateways.append(bench.gateway(sites - 1))
        spent = {}
        for round in 1, 20, 50, 100, 150, 200:
            bench.until_round(round, coordinator)
            spent[round] = cpu_seconds(coordinator)
            print(f"round {round}: {megabytes(coordinator):.1f} MB")
        while not status(bench.folder).activity.startswith("idle"):
            time.sleep(0.2)
        print(f"coordinator's peak: {megabytes(coordinator, 'VmHWM'):.0f} MB")
        each = (spent[200] - spent[1]) / 199
        print(f"a round: {bench.round_seconds().mean():.3f} s, {each:.3f} s of its CPU")
        print(f"gateways' largest peak: {max(megabytes(g, 'VmHWM') for g in gateways):.0f} MB")

        before = [cpu_seconds(process) for process in (coordinator, gateways[0])]
        time.sleep(IDLE_SECONDS)
        for name, process, then in zip(
            ("coordinator", "gateway"), (coordinator, gateways[0]), before, strict=True
        ):
            print(f"idle {name}: {(cpu_seconds(process) - then) / IDLE_SECONDS:.2%} of a core")

        folder = Folder(bench.folder)
        learning = Learning(folder, folder.read_roster())
        state = learning.state
        request = Train(state.schema, 0, 0, state.weights, learning.coordinator.plan)
        summary = max(len(wire.encode(summary)) for summary in state.summaries.values())
        on_disk = sum(file.stat().st_size for file in folder.checkpoints.iterdir())
        print(f"bytes: a request {len(wire.encode(request)):,}, the largest summary {summary:,},")
        print(f"  the model {folder.model.stat().st_size:,}, all checkpoints {on_disk:,}")


if __name__ == "__main__":
    measure(int(sys.argv[1]) if sys.argv[1:] else 30, sys.argv[2] if sys.argv[2:] else None)
