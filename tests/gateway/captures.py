"""IoT-23 captures (Garcia, Parmisano and Erquiaga, 2020) as the unlabelled logs of eight sites."""

import polars as pl

import botsieve

# A capture that serves two sites gives each every other flow.
SITES = {
    "infected": ("34-1", None),
    "zeek-1": ("20-1", None),
    "zeek-2": ("21-1", 0),
    "zeek-3": ("4-1", None),
    "zeek-4": ("5-1", 0),
    "zeek-5": ("44-1", None),
    "netflow-1": ("21-1", 1),
    "netflow-2": ("5-1", 1),
}


def capture(shared, name):
    folder = next((shared / "data/iot-23").glob(f"*Capture-{name}"))
    return botsieve.read_flows(next(folder.glob("*.*"))).sort("start")


def benign_halves(shared, site):
    name, offset = SITES[site]
    flows = capture(shared, name).filter(label="benign")
    flows = flows if offset is None else flows.gather_every(2, offset)
    return flows[: flows.height // 2], flows[flows.height // 2 :]


def as_log(site, flows, header=True):
    """As the site's sensor writes them. NetFlow has no service, state or payload sizes."""
    if site.startswith("netflow"):
        return flows.select(
            FLOW_START_MILLISECONDS=pl.col("start").dt.epoch("ms"),
            IPV4_SRC_ADDR="src_ip",
            L4_SRC_PORT="src_port",
            IPV4_DST_ADDR="dst_ip",
            L4_DST_PORT="dst_port",
            PROTOCOL=pl.col("protocol").replace({"icmp": "1", "tcp": "6", "udp": "17"}),
            IN_BYTES="src_ip_bytes",
            IN_PKTS="src_packets",
            OUT_BYTES="dst_ip_bytes",
            OUT_PKTS="dst_packets",
            FLOW_DURATION_MILLISECONDS=(pl.col("duration").fill_null(0) * 1000).cast(int),
        ).write_csv(include_header=header)
    names = {
        "src_ip": "id.orig_h", "src_port": "id.orig_p", "dst_ip": "id.resp_h",
        "dst_port": "id.resp_p", "protocol": "proto", "service": "service", "duration": "duration",
        "src_bytes": "orig_bytes", "dst_bytes": "resp_bytes", "state": "conn_state",
        "src_packets": "orig_pkts", "src_ip_bytes": "orig_ip_bytes", "dst_packets": "resp_pkts",
        "dst_ip_bytes": "resp_ip_bytes",
    }  # fmt: skip
    log = flows.with_columns(pl.col("service").replace("none", None)).select(
        (pl.col("start").dt.epoch("us") / 1e6).alias("ts"), *names
    )
    text = log.rename(names).write_csv(
        separator="\t", null_value="-", float_precision=6, include_header=header
    )
    return "#separator \\x09\n#unset_field\t-\n#path\tconn\n#fields\t" * header + text
