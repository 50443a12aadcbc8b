"""What the user has said about a site: its networks, and its devices' names and roles."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import BaseModel, ConfigDict, FailFast

from ...errors import InputError
from ...flows.addresses import Network, canonical, parse_networks

PRIVATE = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7")
UNSPECIFIED = ("0.0.0.0", "::")  # sent from by any host that has no address yet
_ON_ANY_LINK = ("169.254.0.0/16", "fe80::/10", *UNSPECIFIED)
_Texts = Annotated[tuple[str, ...], FailFast()]


class Inventory(BaseModel):
    """What the user has said about the site. Addresses are hardware or IP, in one spelling."""

    model_config = ConfigDict(frozen=True)

    home_net: _Texts = PRIVATE
    names: dict[str, str] = {}  # by address
    nats: _Texts = ()  # addresses with many hosts behind them
    routers: _Texts = ()  # hardware addresses that other subnets' packets bear

    def amended(self, other: "Inventory") -> "Inventory":
        """This inventory, with whatever `other` states in place of its own."""
        return self.model_copy(update=other.model_dump(exclude_unset=True))

    def networks(self) -> tuple[Network, ...]:
        """The given networks add to the private ranges, or narrow those of their IP version."""
        given, private, on_link = (
            parse_networks(texts, "--home-net") for texts in (self.home_net, PRIVATE, _ON_ANY_LINK)
        )
        narrowed = {
            net.version
            for net in given
            for whole in private
            if net.network_address in whole and net.prefixlen >= whole.prefixlen
        }
        return (*given, *(net for net in private if net.version not in narrowed), *on_link)


def parse_addresses(texts: Iterable[str], what: str) -> tuple[str, ...]:
    """Hardware or IP addresses; each text may hold several, with commas between."""
    pieces = [piece for text in texts for piece in text.replace(",", " ").split()]
    for piece in pieces:
        if canonical(piece) is None:
            raise InputError(f"{what}: {piece[:60]!r} is not a hardware or IP address.")
    return tuple(str(canonical(piece)) for piece in pieces)
