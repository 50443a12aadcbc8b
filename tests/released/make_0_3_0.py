"""How `0.3.0/` was made. It runs only on release 0.3.0, and is kept as a record.

    PYTHONPATH=<a checkout of 0.3.0>/src:<its tests> python make_0_3_0.py NEW_FOLDER

Four things differ from an ordinary run. The networks are narrow and old checkpoints are dropped, to
keep the files small. The certificate authority and the allow rule last a thousand years.
"""

import gzip
import json
import os
import shutil
import sys
import threading
import warnings
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

from console.visiting import Visitor
from deployment.rig import Rig, generated
from flows.live.exports import packet, template
from flows.records import so_far
from monitoring.named_traffic import CLOUD, EVIL, MAKER, STRANGER, Calls, every
from monitoring.traffic import CAMERA, DAY, PLUG, T0, T1, counted, sweep, write_leases

import botsieve
from botsieve.console.api import serving
from botsieve.deployment import admin, certificates, incident_collector, learning, peer_exchange
from botsieve.deployment.reported_incidents import reported_incidents
from botsieve.deployment.status import status
from botsieve.flows.collector.exporters import Exporters, Tally
from botsieve.gateway.api import join
from botsieve.monitoring.outputs.sinks import Sink
from botsieve.monitoring.state_folder import read_store
from botsieve.site_state.edits import editing
from botsieve.site_state.marks import read_marks

HOUR, HIDDEN, MILLENNIUM = 3600, (12, 8), timedelta(days=365_000)
NEWCOMER, PRINTER, BOILER = "192.168.1.40", "192.168.1.50", "192.168.1.60"
BACKUP, VENDOR = "198.51.100.44", "198.51.100.45"
STOPPED = T0 + 2 * DAY  # when the watch was
# The state keeps a log's absolute path. This one is the same wherever the folder is.
FOLLOWED = "/proc/self/cwd/logs"
SETTINGS = f"""\
input = "{FOLLOWED}"
state = "watch"
site = "plant-0"
console = "off"
home-net = ["192.0.2.0/24"]
notify-severity = "high"
silence = 0
"""


class Unreachable(Sink):
    def send(self, alert):
        raise ConnectionRefusedError


def usual(start, seconds):
    calls = Calls().add(every(1200, start, seconds), CLOUD, lookup=MAKER)
    for device in PLUG, PRINTER, BOILER:
        calls.add(every(1800, start, seconds), "203.0.113.9", source=device, port=1883)
    return calls


def packed(folder, name):
    """Keep a folder of logs as inputs, and take it away."""
    (kept := Path("inputs", name)).mkdir(parents=True)
    for log in Path(folder).iterdir():
        (kept / f"{log.name}.gz").write_bytes(gzip.compress(log.read_bytes(), mtime=0))
    shutil.rmtree(folder)


def make_watch():
    """It stops in the middle of everything, so that each part of the state matters later."""
    lately = STOPPED - 6 * HOUR
    read = usual(T0, 2 * DAY)
    read.lines += sweep(T1 + HOUR, PLUG, 100)
    read.add(every(600, lately, 6 * HOUR), STRANGER, port=6667, lookup=EVIL)
    read.add(every(600, lately, 6 * HOUR), BACKUP, source=PRINTER, port=873)
    read.add(every(600, lately, 6 * HOUR), VENDOR, source=BOILER, port=4444)
    read.add(every(900, STOPPED - DAY / 2, DAY / 2), "203.0.113.80", source=NEWCOMER, port=5683)
    read.lines += sweep(STOPPED - 100, NEWCOMER, 20)
    read.ask(STOPPED - 60, "early.example.org", ["198.51.100.99"], PLUG)
    read.save(Path("logs"))
    Path("watch.toml").write_text(SETTINGS)
    stop = threading.Event()

    def stop_at_the_end():
        while not stop.wait(0.1):
            with suppress(botsieve.InputError):
                if counted("watch") == len(read.lines):
                    stop.set()

    threading.Thread(target=stop_at_the_end, daemon=True).start()
    botsieve.watch(config="watch.toml", stop=stop, on_alert=Unreachable())
    packed("logs", "read")

    unread = usual(STOPPED, DAY)
    unread.add(every(600, STOPPED, HOUR), STRANGER, port=6667, lookup=EVIL)
    unread.add(every(600, STOPPED, HOUR), BACKUP, source=PRINTER, port=873)
    unread.add(every(600, STOPPED, HOUR), VENDOR, source=BOILER, port=4444)
    unread.add(every(10, STOPPED, 200), "198.51.100.99", source=PLUG, port=5555)
    unread.lines += sweep(STOPPED - 2, NEWCOMER, 40)[20:]
    unread.add(every(900, STOPPED, DAY), "203.0.113.80", source=NEWCOMER, port=5683)
    last_hours = every(600, STOPPED + 18 * HOUR, 6 * HOUR)
    unread.add(last_hours, "198.51.100.98", source=NEWCOMER, port=5683)
    unread.save(Path("logs"))
    packed("logs", "unread")

    ids = {each.address: each.id for each in botsieve.incidents("watch") if each.is_incident}
    with serving("watch", 0) as console, Visitor(console) as operator:
        operator.log_in()
        operator.act(f"/device?key={CAMERA}", name="hall camera")
        operator.act("/acknowledge", seen=f"{ids[PLUG]} high")
        operator.act(f"/incidents/{ids[PLUG]}/note", note="Unplugged by Zoë.")
        operator.act(f"/incidents/{ids[CAMERA]}/mark", label="bot", share_peers="on")
        operator.act(f"/incidents/{ids[PRINTER]}/mark", label="benign")
        scope = next(iter(operator.scopes(ids[BOILER]).values()))
        operator.act(f"/incidents/{ids[BOILER]}/allow", scope=scope, hours="720")
    with editing(Path("watch")) as edits:
        edits.rules[0].expires += MILLENNIUM

    exporters = Exporters(Tally())
    for version in 9, 10:
        exporters.take(packet(version, template(version)), "127.0.0.1", 2055)
    Path("watch/netflow").mkdir()
    exporters.save(Path("watch/netflow/templates.json"))


def make_baseline():
    """A model that knows peers, an update of it, and an upload that Zeek has reported in part."""
    usual(T0, DAY).save(Path("logs"))
    write_leases(Path("logs/dhcp.log"), (T0, "44:19:b6:00:00:20", CAMERA, False))
    Path("devices.csv").write_text("hall camera,44:19:b6:00:00:20\n")
    botsieve.train(baseline="logs", devices="devices.csv", out="site.botsieve")
    shutil.rmtree("logs"), os.remove("devices.csv")

    def day(start):
        return usual(start, DAY).add(every(600, start), "203.0.113.9", source=PRINTER, port=873)

    detect = partial(botsieve.detect, "site.botsieve", site="plant-0")
    (found,) = detect(day(T1).save(Path("logs")), state="site").incidents
    botsieve.mark(found.id, "benign", "site")
    botsieve.update_baseline("site.botsieve", "site")
    botsieve.unmark(found.id, "site")
    shutil.rmtree("logs")
    later = day(T1 + 3 * DAY).add(every(HOUR, T1 + 3 * DAY), STRANGER, lookup=EVIL)
    later.add(every(600, T1 + 3 * DAY), "198.18.7.7", lookup=MAKER)
    packed(later.save(Path("logs")), "later")

    Path("logs").mkdir()
    Path("logs/conn_long.log").write_text("".join(map(so_far, (1, 2, 3))))
    detect("logs/conn_long.log", state="upload")
    shutil.rmtree("logs")
    Path("inputs/upload.gz").write_bytes(gzip.compress(so_far(4, "SF").encode(), mtime=0))


def make_federation():
    certificates.AUTHORITY_LIFE = MILLENNIUM
    peer_exchange.PAUSE_SECONDS = incident_collector.PAUSE_SECONDS = 0.1
    learning.ROUNDS_FOR_NEWCOMERS = 8
    Path("list.txt").write_text(STRANGER)
    calls = Calls().add(every(60, T1, 1500), STRANGER, lookup=EVIL)
    options = {"intel": "list.txt", "state": "plant-1", "site": "plant-1"}
    (found,) = botsieve.hunt(calls.save(Path("logs")), **options).incidents
    botsieve.mark(found.id, "bot", "plant-1", share_peers=True)
    shutil.rmtree("logs"), os.remove("list.txt")
    rig, stop = Rig(Path()), threading.Event()
    reporting = {"report_incidents": True, "report_devices": True, "report_peers": True}
    for n, (kinds, options) in enumerate([("scan", reporting), ("flood", {})], 1):
        site, rows = f"plant-{n}", f"inputs/plant-{n}.parquet"
        generated(n, ("benign", kinds)).flows.write_parquet(rows)
        rig.start(partial(join, rig.invitation(site), rows, site, stop=stop, **options))
    rig.invitation("revoked")
    admin.revoke(rig.folder, "revoked")
    rig.serve(min_sites=2, seed=0)
    rig.until_idle()
    rig.until(lambda: all(rig.site(f"plant-{n}").own_model for n in (1, 2)))
    rig.until(lambda: reported_incidents(rig.folder))
    rig.until(Path("plant-2/federation/peers.json").exists)
    stop.set()
    rig.close()
    for path in rig.folder / "settings.json", *Path().glob("*.invite"):
        path.write_text(path.read_text().replace(f'"port": {rig.port}', '"port": 8443'))


def make_flower():
    os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
    from flower_app.memory_grid import MemoryGrid
    from flwr.app import Context, RecordDict
    from flwr.supercore.task_identity import TaskIdentity

    from botsieve.flower_app import client, server

    client.log_to_stderr = server.log_to_stderr = lambda: None
    TaskIdentity._run_id = TaskIdentity._node_id = TaskIdentity._task_id = 1
    grid, folder = MemoryGrid(), Path("flower/federation").absolute()
    for site in "plant-1", "plant-2":
        config = {"botsieve-files": f"inputs/{site}.parquet", "botsieve-state": f"flower/{site}"}
        answer = partial(client.app, context=Context(1, 2, config, RecordDict(), {}))
        grid.add(site, answer, f"key of {site}".encode())
    server.app(grid, Context(1, 1, {}, RecordDict(), {"folder": str(folder), "rounds": 2}))


def make_runs():
    small = {"clients": 2, "rounds": 2, "hidden": HIDDEN, "site_models": 0}
    botsieve.simulate_grid("inputs/plant-1.parquet", rule=["fedavg"], runs="runs", **small)


def record():
    """What this release makes of its own files."""
    models = {"site.botsieve": "inputs/later", "plant-1/model.botsieve": "inputs/plant-2.parquet"}
    models["federation/model.botsieve"] = "inputs/plant-2.parquet"
    with read_store("watch") as store:
        waiting = store.last_alert()
    seen = {
        "alerts waiting": waiting,
        "scores": {
            model: [rows, botsieve.load(model).score(rows).to_dict(as_series=False)]
            for model, rows in models.items()
        },
        "incidents": {
            state: [each.to_json() for each in botsieve.incidents(state)]
            for state in ("watch", "site", "upload", "plant-1")
        },
        "marks": [mark.verdict.model_dump(mode="json") for mark in read_marks("watch")],
        "status": {
            folder: status(folder).model_dump(mode="json")
            for folder in ("federation", "flower/federation")
        },
        "reports": [each.model_dump(mode="json") for each in reported_incidents("federation")],
    }
    Path("recorded.json.gz").write_bytes(gzip.compress(json.dumps(seen).encode(), mtime=0))


def tidy():
    for checkpoints in Path().rglob("checkpoints"):
        for files, kept in ("round-*", 2), ("sites-*", 2):
            for path in sorted(checkpoints.glob(files))[:-kept]:
                path.unlink()
    assert not any(path.stat().st_size for path in Path().rglob("*-wal"))
    for pattern in "*.lock", "*-wal", "*-shm":
        for path in Path().rglob(pattern):
            path.unlink()


if __name__ == "__main__":
    os.mkdir(sys.argv[1]), os.chdir(sys.argv[1])
    warnings.simplefilter("ignore")
    learning.SupervisedCoordinator = partial(learning.SupervisedCoordinator, hidden=HIDDEN)
    for make in make_watch, make_baseline, make_federation, make_flower, make_runs, record, tidy:
        make()
