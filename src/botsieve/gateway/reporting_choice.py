"""Whether a site reports its incidents, and in how much detail. It imports nothing heavy."""

from ..errors import InputError


def check_reporting(
    report_incidents: bool, report_devices: bool, report_peers: bool, joins: bool = True
) -> None:
    if (report_devices or report_peers) and not report_incidents:
        raise InputError("--report-devices and --report-peers add to --report-incidents. Give it.")
    if report_incidents and not joins:
        raise InputError("--report-incidents reports to a federation. Add --join INVITE.")
