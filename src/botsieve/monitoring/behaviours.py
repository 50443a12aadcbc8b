"""The kinds of alert. Names and signature ids are fixed, because users' SIEM rules hold them."""

from dataclasses import dataclass
from enum import IntEnum


class Severity(IntEnum):
    """Numbered as in OCSF."""

    INFO = 1
    LOW = 2
    MEDIUM = 3
    HIGH = 4

    @property
    def word(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Behaviour:
    """Signature ids from 1000900 are free for your own."""

    name: str
    signature_id: int
    title: str
    category: str = "Potentially Bad Traffic"  # one of Suricata's classifications
    severity: Severity = Severity.MEDIUM
    technique: str | None = None  # in MITRE ATT&CK
    advice: str = ""  # what to check; it ends each reason


_SCAN, _UNKNOWN = "Detection of a Network Scan", "Potentially Bad Traffic"
_DOS, _MISC = "Detection of a Denial of Service Attack", "Misc activity"

_TROJAN, _LOGIN = "A Network Trojan was detected", "Attempted User Privilege Gain"
_LOW, _MEDIUM, _HIGH = Severity.LOW, Severity.MEDIUM, Severity.HIGH
_SCANNER = "check whether someone ran a scanner there, and if not, isolate the device"
_OWNER = "check who owns that peer, and whether the device's maker uses it"
_DOMAIN = "check who owns the domain, and which program on the device asks for it"

PORT_SCAN = Behaviour("port-scan", 1000001, "Scan of many ports", _SCAN, _HIGH, "T1046", _SCANNER)
HOST_SCAN = Behaviour("host-scan", 1000002, "Scan of many hosts", _SCAN, _HIGH, "T1046", _SCANNER)
FLOOD = Behaviour(
    "flood", 1000003, "Flood", _DOS, _HIGH, "T1498",
    "check whether this is a load test, and if not, block the sender",
)  # fmt: skip
KNOWN_ATTACK = Behaviour(
    "known-attack", 1000004, "Known attack", "Misc Attack", _HIGH, None,
    "check the sample flows against that attack",
)  # fmt: skip
NEW_SERVICE = Behaviour(
    "new-service", 1000005, "New service in use", _UNKNOWN, _MEDIUM, None,
    "check whether an update or a new setting explains it",
)  # fmt: skip
UPLOAD = Behaviour(
    "upload", 1000006, "Large upload", _UNKNOWN, _MEDIUM, None,
    "check whether that peer should have this device's data",
)  # fmt: skip
UNUSUAL = Behaviour(
    "unusual", 1000007, "Unusual traffic", _UNKNOWN, _LOW, None,
    "check whether the device was updated or put to a new use",
)  # fmt: skip
NEW_PEER = Behaviour(
    "new-peer", 1000008, "Keeps calling a new peer", _UNKNOWN, _MEDIUM, "T1071", _OWNER
)
BEACON = Behaviour("beacon", 1000009, "Beacon", _UNKNOWN, _LOW, "T1071", _OWNER)
LONG_CONNECTION = Behaviour(
    "long-connection", 1000010, "Long connection", _UNKNOWN, _LOW, "T1071", _OWNER
)
DNS_TUNNEL = Behaviour("dns-tunnel", 1000011, "DNS tunnel", _TROJAN, _HIGH, "T1071.004", _DOMAIN)
GENERATED_DOMAINS = Behaviour(
    "generated-domains", 1000012, "Generated domains", _TROJAN, _HIGH, "T1568.002",
    "check which program on the device asks for them, and whether any was found",
)  # fmt: skip
PASSWORD_GUESSING = Behaviour(
    "password-guessing", 1000013, "Password guessing", _LOGIN, _MEDIUM, "T1110",
    "check the server's log for a login that succeeded",
)  # fmt: skip
THREAT_LIST = Behaviour(
    "threat-list", 1000014, "Peer on a threat list", _TROJAN, _HIGH, None,
    "check the list's entry, and isolate the device if it still holds",
)  # fmt: skip
BOTNET_SERVICE = Behaviour(
    "botnet-service", 1000015, "Telnet or IRC to the Internet", _UNKNOWN, _MEDIUM, "T1071",
    "check whether anyone uses that on this device, since bots take their orders by it",
)  # fmt: skip
NOW_BROWSING = Behaviour(
    "now-browsing", 1000016, "Device has begun to browse", _UNKNOWN, _MEDIUM, "T1090",
    "check whether it is a computer or phone; if not, others may be using it as a proxy",
)  # fmt: skip
NEW_DEVICE = Behaviour("new-device", 1000101, "New device", _MISC, Severity.INFO)
MANY_ADDRESSES = Behaviour("many-addresses", 1000102, "Many new addresses", _MISC, Severity.MEDIUM)
SENSOR_SILENT = Behaviour("sensor-silent", 1000103, "Sensor is silent", _MISC, Severity.MEDIUM)
EXPORTER_SILENT = Behaviour("exporter-silent", 1000104, "Exporter is silent", _MISC)
FLOWS_LOST = Behaviour("flows-lost", 1000105, "Exported flows were lost", _MISC, Severity.LOW)

BEHAVIOURS = {
    behaviour.name: behaviour
    for behaviour in (
        PORT_SCAN, HOST_SCAN, FLOOD, KNOWN_ATTACK, NEW_SERVICE, UPLOAD, UNUSUAL,
        NEW_PEER, BEACON, LONG_CONNECTION, DNS_TUNNEL, GENERATED_DOMAINS, PASSWORD_GUESSING,
        THREAT_LIST, BOTNET_SERVICE, NOW_BROWSING,
        NEW_DEVICE, MANY_ADDRESSES, SENSOR_SILENT, EXPORTER_SILENT, FLOWS_LOST,
    )
}  # fmt: skip
