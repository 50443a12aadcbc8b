"""The NetFlow relay's reading of export packets. No socket is opened, and no collector is run."""

import struct

import harness
from flows.live.exports import FIELDS, packet, records, sflow, template, v5

with harness.instrumented():
    from botsieve.flows.collector import packets
    from botsieve.flows.collector.exporters import Exporters, Tally

A, B = "10.0.0.1", "198.51.100.7"
BOTH = [*FIELDS, (27, 16), (28, 16)]
NUMBERS = [0, 1, 2, 3, 4, 5, 8, 9, 10, 12, 16, 27, 28, 255, 256, 257, 0x8001, 0xFFFF]


def sets_of(version):
    set_id, counts = (1, (4, 4)) if version == 9 else (3, (2, 1))
    options = struct.pack("!9H2x", set_id, 20, 258, *counts, 1, 4, 34, 4)
    return [
        template(version),
        records(A, [B, B]),
        template(version, BOTH, 257),
        records(A, [B], BOTH, 257) + records("2001:db8::1", ["2001:db8::2"], BOTH, 257),
        template(version, [*BOTH, (82, packets.VARIABLE)], 257),
        options,
        struct.pack("!HHII", 258, 12, 0, 100),
    ]


SETS = {version: sets_of(version) for version in (9, 10)}


def edited(data, choose):
    """Its ids, counts and lengths are all of two bytes."""
    data = bytearray(data)
    for _ in range(choose.pick([0, 0, 1, 2])):
        at = 2 * choose.below(len(data) // 2)
        data[at : at + 2] = choose.pick(NUMBERS).to_bytes(2)
    return bytes(data) if choose.below(4) else harness.damaged(data, choose)


def relay(choose, folder):
    exporters, version, taught = Exporters(Tally()), choose.pick([9, 10]), set()
    for _ in range(1 + choose.below(5)):
        sets = [edited(choose.pick(SETS[version]), choose) for _ in range(choose.below(5))]
        sets += sets[-1:] * choose.pick([0] * 7 + [300])
        whole = choose.pick([packet(version, *sets)] * 6 + [v5(A, [B]), sflow(A, B)])
        if taken := exporters.take(edited(whole, choose), A, 2055):
            check(taken[1], taught)
    exporters.save(folder / "templates")
    (restarted := Exporters(Tally())).load(folder / "templates")
    assert [len(each) for _, each in restarted.replay()] == [
        len(each) for _, each in exporters.replay()
    ]
    for _, replayed in exporters.replay():
        check(replayed, set())


def check(data, taught):
    """A collector gets only sound packets, and no record before its template."""
    header = packets.read_header(data)
    assert len(data) <= 65507
    if header.version in SETS:
        for set_id, whole in packets.read_sets(data, header):
            templates = packets.read_templates(header.version, set_id, whole)
            taught |= {each.id for each in templates}
            assert set_id < packets.FIRST_DATA_SET or set_id in taught


if __name__ == "__main__":
    harness.run(relay)
