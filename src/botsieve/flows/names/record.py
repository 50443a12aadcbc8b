"""The common record of a name that a client sent. Every name is only its sender's claim."""

import polars as pl

LOOKUP = "dns"  # a DNS query, with its answer where that was seen
TLS = "tls"  # the server's name in a TLS or QUIC hello
HTTP = "http"  # a request's Host
PROXIED = "proxy"  # the host that a proxy was asked to reach: CONNECT, or a whole URL
HOST = "dhcp"  # what a DHCP client calls itself

NAMES = pl.Schema(
    {
        "start": pl.Datetime("us", "UTC"),  # never null
        "kind": pl.Enum([LOOKUP, TLS, HTTP, PROXIED, HOST]),
        "src_ip": pl.String(),  # the client, spelt as in flows; for DHCP the address it is given
        "src_port": pl.Int32(),
        "dst_ip": pl.String(),  # the resolver, server or proxy
        "dst_port": pl.Int32(),
        "src_mac": pl.String(),
        # Never null or empty, and at most 255 characters. It has no port and no final dot, and
        # but for a host name it is in lower case. It may hold any character.
        "name": pl.String(),
        "query_type": pl.Int32(),  # these three are a lookup's
        "response_code": pl.Int32(),  # null where no answer was seen
        "answers": pl.List(pl.String()),  # the addresses among them, spelt as in flows
    }
)
NO_NAMES = pl.DataFrame(schema=NAMES)
NO_SUCH_DOMAIN = 3  # a response code
