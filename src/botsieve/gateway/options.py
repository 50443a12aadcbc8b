"""Checks a gateway's options. It loads no library, so commands can use it before they start."""

from ..errors import InputError, require


def renaming(given: str) -> tuple[str, str]:
    ours, _, theirs = (part.strip().lower() for part in given.partition("="))
    require(bool(ours and theirs), "--rename", "OURS=THEIRS", given)
    return ours, theirs


def check_reporting(
    report_incidents: bool, report_devices: bool, report_peers: bool, joins: bool = True
) -> None:
    if (report_devices or report_peers) and not report_incidents:
        raise InputError("--report-devices and --report-peers add to --report-incidents. Give it.")
    if report_incidents and not joins:
        raise InputError("--report-incidents reports to a federation. Add --join INVITE.")
