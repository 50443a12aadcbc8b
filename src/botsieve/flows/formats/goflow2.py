"""The JSON of goflow2, a collector of NetFlow, IPFIX and sFlow, in versions 1 and 2."""

from typing import ClassVar

import polars as pl

from ..cells import ADDRESS, COUNT, MAC, PORT, PROTOCOL, VLAN, WORD
from ..parsing.syntax import Syntax
from ..states import FLAGS
from ..times import TIME_OR_ZERO
from .base import cell, ip_bytes
from .one_way import OneWay


class Goflow2(OneWay):
    name = "goflow2"
    signature = ("start|received", "protocol", "src_ip", "src_ip_bytes|src_packets")
    time_advice = "Keep time_flow_start_ns and time_flow_end_ns among goflow2's fields."
    cells: ClassVar = OneWay.cells | {
        "export": cell(WORD, "type", excused=True),
        "start": cell(TIME_OR_ZERO, "time_flow_start_ns", "TimeFlowStartMs", "TimeFlowStart"),
        "end": cell(TIME_OR_ZERO, "time_flow_end_ns", "TimeFlowEndMs", "TimeFlowEnd"),
        "received": cell(TIME_OR_ZERO, "time_received_ns", "TimeReceived"),
        "protocol": cell(PROTOCOL, "proto"),
        "src_ip": cell(ADDRESS, "src_addr"),
        "dst_ip": cell(ADDRESS, "dst_addr"),
        "src_port": cell(PORT, "src_port"),
        "dst_port": cell(PORT, "dst_port"),
        "icmp_type": cell(PORT, "icmp_type"),
        "icmp_code": cell(PORT, "icmp_code"),
        "src_flags": cell(FLAGS, "tcp_flags"),
        "src_packets": cell(COUNT, "packets"),
        "src_ip_bytes": cell(COUNT, "bytes"),
        "sampling_rate": cell(COUNT, "sampling_rate"),
        "exporter": cell(WORD, "sampler_address", excused=True),
        "interface_in": cell(WORD, "in_if", excused=True),
        "interface_out": cell(WORD, "out_if", excused=True),
        "src_mac": cell(MAC, "src_mac", excused=True),
        "vlan": cell(VLAN, "src_vlan", excused=True),
        "frame_vlan": cell(VLAN, "vlan_id", excused=True),
    }

    @classmethod
    def adapt(cls, syntax: Syntax) -> None:
        # JSON that is made from its protobuf messages leaves out every field that is 0.
        syntax.expect(["src_port", "dst_port", "icmp_type", "icmp_code", "tcp_flags"])
        syntax.expect(["src_vlan", "vlan_id"])

    def rows(self, cells: pl.DataFrame) -> pl.DataFrame:
        icmp = pl.col("icmp_type") * 256 + pl.col("icmp_code").fill_null(0)
        is_sflow = pl.col("export").is_in(["sflow_5", "1"])  # which counts whole frames
        return cells.with_columns(
            vlan=pl.coalesce("vlan", "frame_vlan"),
            start=pl.coalesce("start", "received"),
            end=pl.when(pl.col("start").is_not_null()).then("end"),
            # NetFlow v5 has no fields for ICMP, and puts them in the port itself.
            dst_port=pl.when((pl.col("protocol") == "icmp") & (icmp > 0))
            .then(icmp)
            .otherwise("dst_port"),
            src_ip_bytes=pl.when(is_sflow)
            .then(ip_bytes(pl.col("src_ip_bytes"), pl.col("src_packets")))
            .otherwise("src_ip_bytes"),
        )
