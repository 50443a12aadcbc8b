"""Generated Zeek folders with names, for the tests of peers."""

import json

from monitoring.traffic import CAMERA, DAY, line, write

CLOUD, MAKER = "203.0.113.5", "api.maker.example.com"
STRANGER, EVIL = "198.51.100.7", "c2.evil.example.net"


def _row(time, source, target, port, **more):
    ends = {"id.orig_h": source, "id.orig_p": 40000 + int(time) % 20000, "id.resp_h": target}
    return {"ts": time, **ends, "id.resp_p": port, **more}


class Calls:
    """Connections, with the lookups and hellos that go with them."""

    def __init__(self):
        self.lines, self.logs = [], {"dns": [], "ssl": [], "http": []}

    def add(
        self,
        times,
        target,
        *,
        source=CAMERA,
        port=443,
        lookup=None,
        sni=None,
        connect=None,
        **shape,
    ):
        """`target` is an address, or a function from a call's number to one."""
        for number, time in enumerate(times):
            address = target(number) if callable(target) else target
            self.lines.append(line(time, source, address, port, **shape))
            if lookup:
                self.ask(time - 0.1, lookup, [address], source)
            if sni:
                self.logs["ssl"].append(_row(time, source, address, port, server_name=sni))
            if connect:
                request = {"method": "CONNECT", "host": connect, "uri": f"{connect}:443"}
                self.logs["http"].append(_row(time, source, address, port, **request))
        return self

    def ask(self, time, name, answers=None, source=CAMERA):
        answered = {} if answers is None else {"answers": answers, "rcode": 0}
        self.logs["dns"].append(_row(time, source, "192.168.1.1", 53, query=name, **answered))
        return self

    def save(self, folder):
        write(folder / "conn.log", self.lines)
        for name, rows in self.logs.items():
            if rows:
                rows = sorted(rows, key=lambda row: row["ts"])
                (folder / f"{name}.log").write_text("".join(json.dumps(r) + "\n" for r in rows))
        return folder


def every(seconds, start, lasting=DAY):
    return [start + 1 + seconds * n for n in range(int(lasting // seconds))]


def serious(detection):
    return [alert for alert in detection.incidents if alert.severity.word in ("medium", "high")]
