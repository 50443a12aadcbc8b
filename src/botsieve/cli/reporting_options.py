"""The options with which a site tells its federation of its incidents."""

from dataclasses import dataclass
from typing import Annotated

from .option_groups import option

_PANEL = "Reporting"


@dataclass(frozen=True)
class Reporting:
    """`vars()` of it are keyword arguments of the API."""

    report_incidents: Annotated[
        bool,
        option(_PANEL, "--report-incidents", None, "Send the coordinator counts of incidents."),
    ] = False
    report_devices: Annotated[
        bool, option(_PANEL, "--report-devices", None, "Add their devices' names or addresses.")
    ] = False
    report_peers: Annotated[
        bool, option(_PANEL, "--report-peers", None, "Add their public peers.")
    ] = False
