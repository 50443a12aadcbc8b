"""Every kind of alert is valid under its format's published schema."""

import json
from itertools import product

import pytest
from jsonschema import Draft202012Validator, FormatChecker
from monitoring.outputs import published_schemas
from monitoring.traffic import CAMERA, PLUG, T1, beacon, line, sweep, upload, usual, write

from botsieve.monitoring.alerts import Alert, Peer, SampleFlow, moment
from botsieve.monitoring.api import detect
from botsieve.monitoring.behaviours import BEHAVIOURS
from botsieve.monitoring.outputs.formats import ECS_VERSION, FORMATS, OCSF_VERSION


def _json(path):
    return json.loads(path.read_text())


SCHEMAS = {
    "suricata-eve-7.0.10.json": ("eve", _json),
    "suricata-eve-8.0.6.json": ("eve", _json),
    f"ocsf-{OCSF_VERSION}.tar.gz": ("ocsf", published_schemas.ocsf),
    "ocsf-1.4.0.tar.gz": ("ocsf", published_schemas.ocsf),
    f"ecs-{ECS_VERSION}-flat.yml.gz": ("ecs", published_schemas.ecs),
}
# A key, by its path, and a value for it that the schema forbids. None takes the key away.
MISTAKES = {
    "eve": {"score": 1, "alert.score": 1, "timestamp": None, "dest_port": "23"},
    "ocsf": {
        "score": 1, "finding_info.uid": None, "severity_id": 7, "type_uid": 200403, "time": "now",
        "evidences.0.connection_info.community_id": "1:", "evidences.0.dst_endpoint.port": 65536,
        "evidences.0.connection_info.direction_id": None, "evidences.0.src_endpoint.ip": "camera",
    },
    "ecs": {
        "event.score": 1, "@timestamp": None, "event.kind": "incident", "source.ip": "camera",
        "event.category": "network", "event.duration": 0.5, "labels.peers": {"a": "b"},
    },
}  # fmt: skip


def flow(source=CAMERA, target="198.51.100.7", protocol="tcp", ports=(40000, 23)):
    ends = {"src_ip": source, "dst_ip": target, "src_port": ports[0], "dst_port": ports[1]}
    return SampleFlow(row=1, protocol=protocol, **ends)


def alert(kind=BEHAVIOURS["host-scan"], samples=None, **facts):
    return Alert(
        id="0123456789ab", site="home", kind=kind, severity=kind.severity, reason="why",
        first=moment(T1), last=moment(T1 + 1.5), samples=(flow(),) if samples is None else samples,
        **facts,
    )  # fmt: skip


@pytest.fixture(scope="module", params=SCHEMAS)
def schema(request, shared):
    name, read = SCHEMAS[request.param]
    published = read(shared / "data/schemas" / request.param)
    return name, Draft202012Validator(published, format_checker=FormatChecker(["ipv4", "ipv6"]))


@pytest.fixture(scope="module")
def alerts(model, tmp_path_factory):
    """Those of a real run; every kind at every stage; and evidence with each part missing."""
    pings = [line(T1 + n, PLUG, "198.51.100.7", 0, "icmp", "OTH") for n in range(6)]
    traffic = [usual(T1), sweep(T1), pings, beacon(T1, "10.0.0.9"), [upload(T1 + 9000, 900)]]
    found = detect(model, write(tmp_path_factory.mktemp("schemas") / "conn.log", *traffic))
    assert found.incidents and found.notices
    stages = product(BEHAVIOURS.values(), ("new", "update", "closed"))
    odd = [
        flow("2001:db8::1", "ff02::1", "icmp", (128, 0)), flow(protocol="gre", ports=(None, None)),
        flow(target=None), flow(source="camera", protocol=None), flow("02:00:00:00:00:01"),
        SampleFlow(row=1),
    ]  # fmt: skip
    named = Peer(address="198.51.100.7", name="<\0", port=23, flows=1, bytes=1, asn=1, owner="\\")
    return [
        *found.incidents,
        *found.notices,
        *(alert(kind, status=status) for kind, status in stages),
        *(alert(kind, ()) for kind in BEHAVIOURS.values()),
        *(alert(samples=(each,)) for each in odd),
        alert(peers=(named,), maker="A, Inc.", host_name='"\n'),
        alert(attack="mirai", disputed=True, score=1, inbound=True, timed=False),
    ]


def test_every_alert_is_valid(schema, alerts):
    name, validator = schema
    for each in alerts:
        errors = validator.iter_errors(json.loads(FORMATS[name](each)))
        assert [f"{error.json_path}: {error.message[:200]}" for error in errors] == []


def test_a_mistake_is_caught(schema):
    name, validator = schema
    for path, value in MISTAKES[name].items():
        node = event = json.loads(FORMATS[name](alert()))
        *parents, key = path.split(".")
        for parent in parents:
            node = node[int(parent) if parent.isdigit() else parent]
        node[key] = value
        if value is None:
            del node[key]
        assert not validator.is_valid(event), path


@pytest.mark.parametrize(
    ("sample", "facts", "direction"),
    [
        (flow(), {}, 2),
        (flow("2001:db8::1", "2001:db8:2::1"), {"address": "2001:db8::1"}, 2),
        (flow("198.51.100.7", CAMERA), {}, 1),
        (flow("198.51.100.7", "203.0.113.1"), {"inbound": True}, 1),
        (flow(target=PLUG), {}, 3),
        (flow("198.51.100.7", "203.0.113.1"), {}, 0),
        (flow(target=None), {}, 0),
    ],
)
def test_ocsfs_direction(sample, facts, direction):
    (evidence,) = json.loads(FORMATS["ocsf"](alert(samples=(sample,), **facts)))["evidences"]
    assert evidence["connection_info"]["direction_id"] == direction
    assert evidence["connection_info"].get("uid") == sample.community_id
