import json
import socket
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from flows.live.exports import need, packet, records, send, until, v5
from monitoring.traffic import CAMERA, T0, T1, counted, sweep, write, write_leases
from ports import spare_port

import botsieve
from botsieve.errors import InputError
from botsieve.flows.live.feeds import FlowFeed
from botsieve.monitoring import enrichment

pytestmark = pytest.mark.filterwarnings("ignore::botsieve.errors.InputWarning")


def scan(network):
    hosts = [[f"100.{network}.{n}.{k}" for k in range(1, 31)] for n in range(10)]
    return [v5(CAMERA, each, 30 * n) for n, each in enumerate(hosts)]


@contextmanager
def detecting(model, *sources, **options):
    alerts, stop, started = [], threading.Event(), threading.Event()
    options |= {"on_alert": alerts.append, "stop": stop, "progress": lambda *_: started.set()}
    with ThreadPoolExecutor() as pool:
        run = pool.submit(botsieve.detect, model, sources, **options)
        try:
            while not (started.wait(0.05) or run.done()):
                pass
            yield alerts
        finally:
            stop.set()
            run.result()


def is_free(port):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


@pytest.mark.slow
def test_a_kill_frees_the_port_and_loses_nothing_that_was_sent(model, tmp_path):
    need("nfcapd", "nfdump")
    port, state, pipe = spare_port(), tmp_path / "state", subprocess.PIPE
    command = [sys.executable, "-m", "botsieve", "detect", model, "--netflow", str(port)]
    with subprocess.Popen([*command, "--state", state], stdout=pipe, stderr=pipe) as process:
        try:
            assert f"NetFlow at 127.0.0.1:{port}" in process.stderr.readline().decode()
            send(port, *scan(1))
            alert = json.loads(process.stdout.readline())
            assert (alert["src_ip"], alert["alert"]["signature_id"]) == (CAMERA, 1000002)
            send(port, *scan(2))
        finally:
            process.kill()
    until(lambda: is_free(port))
    scored = []
    with detecting(model, netflow=port, state=state, on_batch=scored.append):
        until(lambda: scored)
        until(lambda: counted(state) >= 600)
    assert counted(state) == 600


def test_losses_and_a_silent_exporter_are_noticed_and_counted(model):
    need("nfcapd", "nfdump")
    port, metrics = spare_port(), spare_port()
    options = {"netflow": port, "exporters": "127.0.0.1,127.0.0.2", "silence": 0.5}

    def said(behaviour, text):
        return [a for a in alerts if a.behaviour == behaviour and text in a.reason]

    def page():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{metrics}/metrics") as reply:
            return reply.read().decode()

    with detecting(model, metrics=metrics, **options) as alerts:
        until(lambda: len(said("exporter-silent", "has exported nothing")) == 2)
        send(port, packet(9, records(CAMERA, ["100.1.0.1"])))
        until(lambda: said("flows-lost", "1 packet (from 127.0.0.1, template 256) came without"))
        until(lambda: said("exporter-silent", "127.0.0.1 is exporting again"))
        text = page()
    assert 'botsieve_netflow_dropped_total{cause="no-template"} 1.0' in text
    assert 'botsieve_netflow_exporter_packets_total{exporter="127.0.0.1"} 1.0' in text
    assert 'botsieve_netflow_exporter_silent{exporter="127.0.0.2"} 1.0' in text
    (closed,) = said("exporter-silent", "again")
    assert (closed.id, closed.status) == (said("exporter-silent", "0.1 has")[0].id, "closed")


def test_exporters_are_for_netflow(model):
    with pytest.raises(InputError, match="--netflow"):
        botsieve.detect(model, "conn.log", exporters="10.0.0.1")


def test_a_newcomers_scan_waits_for_its_lease(model, tmp_path, monkeypatch):
    old, new = (T0, "02:00:00:00:00:01", CAMERA, True), (T1, "02:00:00:00:00:02", CAMERA, False)
    write_leases(tmp_path / "dhcp.log", old)
    log, feeds, poll = write(tmp_path / "conn.log", sweep(T1 + 1)), [], FlowFeed.poll
    monkeypatch.setattr(enrichment, "LEASE_LAG", 3600)
    monkeypatch.setattr(FlowFeed, "poll", lambda feed: feeds.append(feed) or poll(feed))
    with detecting(model, log, follow=True) as alerts:
        until(lambda: len(feeds) > 1)  # the scan has been read
        write_leases(tmp_path / "dhcp.log", old, new)
        monkeypatch.setattr(enrichment, "LEASE_LAG", 0)
        until(lambda: any(alert.is_incident for alert in alerts))
    assert {alert.hardware for alert in alerts if alert.is_incident} == {new[1]}
