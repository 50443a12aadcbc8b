"""The options that say what a site's devices are, for `train --baseline` and `detect`."""

from pathlib import Path
from typing import Annotated

import typer


def _option(name: str, metavar: str, text: str) -> typer.models.OptionInfo:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel="Devices")


HomeNet = Annotated[
    list[str] | None,
    _option("--home-net", "CIDR,...", "The site's networks. The private ranges unless given."),
]
DeviceList = Annotated[
    Path | None,
    _option("--devices", "LIST.csv", "Names for devices: lines of name,address."),
]
Nat = Annotated[
    list[str] | None,
    _option("--nat", "ADDRESS,...", "Addresses with many hosts behind them."),
]
Dhcp = Annotated[
    list[str] | None,
    _option("--dhcp", "FILE", "Zeek's dhcp.log, where it is not beside conn.log."),
]
