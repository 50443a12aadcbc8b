import polars as pl
import pytest
from monitoring.traffic import CAMERA, T1, probe, write

import botsieve
from botsieve.features.context.devices import Devices
from botsieve.features.context.inventory import Inventory
from botsieve.features.context.observer import Observer
from botsieve.features.context.site_files import devices_of
from botsieve.features.site_options import SiteOptions

TEN, UNIQUE_LOCAL, PUBLIC, PUBLIC_6 = "10.0.0.5", "fd00::5", "192.0.2.5", "2001:db8:1::5"


@pytest.mark.parametrize(
    ("given", "at_home"),
    [
        ("2001:db8:1::/64", {CAMERA, TEN, UNIQUE_LOCAL, PUBLIC_6}),
        ("192.0.2.0/24", {CAMERA, TEN, UNIQUE_LOCAL, PUBLIC}),
        ("192.168.1.0/24", {CAMERA, UNIQUE_LOCAL}),
        ("192.168.1.0/24,192.0.2.0/24", {CAMERA, UNIQUE_LOCAL, PUBLIC}),
        ("fd11::/48", {CAMERA, TEN}),
    ],
)
def test_public_networks_add_and_private_ones_narrow(tmp_path, given, at_home):
    targets = CAMERA, TEN, UNIQUE_LOCAL, PUBLIC, PUBLIC_6
    lines = [probe(T1, "3fff::1" if ":" in at else "203.0.113.1", at, 23) for at in targets]
    flows = botsieve.read_flows(write(tmp_path / "a.log", lines))
    stored = Devices(Inventory(home_net=given.split(",")))
    for devices in (devices_of(SiteOptions(home_net=given), None), stored):
        assert set(Observer(devices).observe(flows).filter(pl.col("inbound"))["address"]) == at_home


@pytest.mark.parametrize("form", ["tsv", "json", "csv", "parquet"])
def test_a_public_address_that_the_sensor_calls_local_is_a_device(model, tmp_path, form):
    camera, router, mac = "2001:db8:1::20", "02:00:00:00:00:01", "02:00:00:00:00:20"
    flow = {
        "id.orig_h": "2001:db8:9::66", "id.orig_p": 40000, "id.resp_h": camera, "id.resp_p": 23,
        "proto": "tcp", "duration": 9.0, "conn_state": "SF", "local_orig": False,
        "local_resp": True, "orig_pkts": 9, "orig_ip_bytes": 900, "resp_pkts": 9,
        "resp_ip_bytes": 900, "orig_l2_addr": router, "resp_l2_addr": mac,
    }  # fmt: skip
    rows, log = pl.DataFrame({"ts": 1.8e9 + 60 * n} | flow for n in range(8)), tmp_path / "conn.log"
    rows.write_ndjson(log)
    if form == "tsv":
        letters = rows.with_columns(
            pl.col(pl.Boolean).replace_strict({True: "T", False: "F"}, return_dtype=pl.String)
        )
        log.write_text("#fields\t" + letters.write_csv(separator="\t"))
    elif form != "json":
        botsieve.inspect(log, export=tmp_path / f"flows.{form}")
        log = tmp_path / f"flows.{form}"
    (alert,) = botsieve.detect(model, log, state=tmp_path / "state").incidents
    assert (alert.device, alert.address, alert.inbound) == (mac, camera, True)
    assert botsieve.mark(alert.id, "benign", tmp_path / "state")[0].flows["dst_local"].all()
