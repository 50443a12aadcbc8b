"""The meter's table and timers, against a plain dictionary."""

import random

import numpy as np
import pytest
from flows.writers import pcap

from botsieve import read_flows
from botsieve.flows.packets import capturing, metering, table

SERVER = "10.0.0.2:7000"


@pytest.mark.parametrize("all_collide", [False, True])
def test_random_datagrams_make_the_flows_that_a_dictionary_does(saved, monkeypatch, all_collide):
    monkeypatch.setattr(capturing, "_BATCH", 257)
    if all_collide:
        monkeypatch.setattr(table.secrets, "token_bytes", bytes)
    rng, packets, time, flows, latest = random.Random(0), [], 0, [], {}
    for _ in range(5000):
        time += rng.choices([0, 1, 60], [700, 300, 1])[0]
        port = rng.randrange(2000, 2300)
        ends = [f"10.0.0.{port % 7 + 3}:{port}", SERVER]
        if port not in latest or time >= latest[port][0] + 60:
            flows.append(flow := [time, port, 0, 0])
            latest[port], side = flow, 0
        else:
            side = rng.randrange(2)
        latest[port][0] = time
        latest[port][2 + side] += 1
        packets.append((time, ends[side], ends[1 - side], None, b"x"))
    found = read_flows(saved(pcap(packets))).select("src_port", "src_packets", "dst_packets")
    assert found.rows() == [tuple(flow[1:]) for flow in sorted(flows, key=lambda flow: flow[0])]


def test_ends_that_collide_in_the_usual_hashes_are_spread(saved):
    """Addresses and ports with one sum, and with one exclusive or."""
    ends = [(n, 60_000 - n) for n in range(2000)] + [(n, n ^ 9999) for n in range(2000)]
    packets = [(0, f"10.1.{n >> 8}.{n & 255}:{port}", SERVER, None, b"") for n, port in ends]
    path, tables = saved(pcap(packets)), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            metering, "new_table", lambda n: tables.append(table.new_table(n)) or tables[-1]
        )
        for _ in range(2):
            read_flows(path)
    first, second = (each.connections["bucket"][1:4001] for each in tables)
    assert len(np.unique(first)) > 2000 and np.mean(first == second) < 0.1


def test_a_full_table_keeps_the_connection_that_is_in_use(saved, monkeypatch):
    monkeypatch.setattr(metering, "MAX_OPEN", 10)
    packets = []
    for n in range(100):
        packets += [(n / 4, f"10.0.0.1:{port}", SERVER, None, b"x") for port in (2000, 3000 + n)]
    flows = read_flows(saved(pcap(packets)))
    assert flows.filter(src_port=2000)["packets"].to_list() == [100] and flows.height == 101
