"""Prometheus metrics. No label holds text from traffic, so traffic cannot multiply the series."""

import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from ...errors import InputError


@dataclass(frozen=True)
class CollectorGauges:
    """An exporter's label is the address that it sends from. Only a bounded number have one."""

    packets: int
    dropped: dict[str, int]  # by cause
    exporter_packets: dict[str, int]
    exporter_silent: dict[str, bool]

    def collect(self) -> Iterator[object]:
        from prometheus_client.core import CounterMetricFamily as Total
        from prometheus_client.core import GaugeMetricFamily as Level

        yield Total("botsieve_netflow_packets", "Export packets accepted.", self.packets)
        for kind, name, what, label, values in (
            (Total, "dropped", "Packets or files not read.", "cause", self.dropped),
            (Total, "exporter_packets", "Packets accepted.", "exporter", self.exporter_packets),
            (Level, "exporter_silent", "1 while it is silent.", "exporter", self.exporter_silent),
        ):
            family = kind(f"botsieve_netflow_{name}", what, labels=[label])
            for key, value in values.items():
                family.add_metric([key], value)
            yield family


@dataclass(eq=False)
class Gauges:
    """The loop replaces these values whole, and the server's thread only reads them."""

    served: bool = False
    as_of: object = None  # what the counts below were last worked out from
    flows: int = 0
    flagged: int = 0
    devices: int = 0
    last_flow: float = 0  # when one was last read, in epoch seconds
    silent: bool = False
    reloads: int = 0
    outbox: int = 0
    saving: bool = True
    open_incidents: Counter[str] = field(default_factory=Counter)  # by severity
    alerts: Counter[str] = field(default_factory=Counter)  # sent, by behaviour
    collector: CollectorGauges | None = None

    def collect(self) -> Iterator[object]:
        from prometheus_client.core import CounterMetricFamily as Total
        from prometheus_client.core import GaugeMetricFamily as Level

        from ..behaviours import BEHAVIOURS, Severity

        yield Total("botsieve_flows", "Flows scored.", self.flows)
        yield Total("botsieve_flagged_flows", "Flows flagged.", self.flagged)
        yield Total("botsieve_reloads", "Times that a changed file was taken up.", self.reloads)
        yield Level("botsieve_devices", "Devices tracked.", self.devices)
        yield Level("botsieve_outbox_alerts", "Alerts that wait for a sink.", self.outbox)
        yield Level("botsieve_saving", "0 while the store cannot be written.", self.saving)
        yield Level("botsieve_sensor_silent", "1 while the sensor is silent.", self.silent)
        yield Level(
            "botsieve_last_flow_timestamp_seconds", "When a flow was last read.", self.last_flow
        )
        incidents = Level("botsieve_open_incidents", "Open incidents.", labels=["severity"])
        for severity in list(Severity)[1:]:
            incidents.add_metric([severity.word], self.open_incidents[severity.word])
        yield incidents
        alerts = Total("botsieve_alerts", "Alerts sent, updates included.", labels=["behaviour"])
        for behaviour in BEHAVIOURS:
            alerts.add_metric([behaviour], self.alerts[behaviour])
        yield alerts
        if self.collector is not None:
            yield from self.collector.collect()


@contextmanager
def serving(gauges: Gauges, address: str) -> Iterator[None]:
    """Serve at `PORT`, on loopback, or at `HOST:PORT`."""
    from prometheus_client import CollectorRegistry, make_asgi_app

    from ...web.server import running

    gauges.served = True
    registry = CollectorRegistry()
    registry.register(gauges)  # type: ignore[arg-type]
    try:
        parts = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        if not parts.port:
            raise ValueError("expected PORT or HOST:PORT")
        host = parts.hostname or "127.0.0.1"
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::"  # as a scraper may come by either family
        bound = socket.create_server((host, parts.port), family=family, dualstack_ipv6=both)
    except (ValueError, TypeError, OSError) as error:
        raise InputError(f"Cannot serve metrics at {address!r}: {error}.") from error
    # The library's own server starts a thread for each connection, and lets it wait for ever.
    with bound, running(make_asgi_app(registry), bound, None):
        yield
