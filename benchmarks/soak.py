"""A month of a generated site through `botsieve watch`, with churn, rotation and restarts.

    python benchmarks/soak.py FOLDER [--days 30] [--devices 1000]

A batch is an hour of Zeek's conn, dns, ssl and dhcp logs, and the next is written once `watch` has
counted it. It fails unless memory and CPU time stay flat, the state folder keeps to its retention,
and every flow is counted once. The traffic gives no accuracy figure. Linux only.
"""

import argparse
import ctypes
import json
import shutil
import sys
import time
from pathlib import Path
from statistics import median

import psutil
from loopback import metrics, spare_port, wait_until
from soak_service import KEPT_DAYS, set_clock
from soak_site import DAY, FIRST_DAY, HOUR, Site, hardware_of, write_hour

from botsieve.monitoring.state_folder import read_store
from botsieve.site_state.device_tables import KEPT_HOURS
from botsieve.site_state.samples import DAYS_KEPT, RECENT

# At noon of these days. None falls between the weeks that are compared, where it would hide a leak.
RESTARTS = {1: "kill", 3: "terminate", 6: "kill", 9: "terminate", 29: "kill"}
EARLY, LATE = slice(14, 19), slice(-7, -2)  # of the days; by the first, every retention has acted
MOST_GROWTH = {"memory": 1.05, "batch": 1.2, "idle": 1.2, "disk": 1.1}
_IDLE, _IDLE_TRIES = 0.5, 3  # seconds
_LINE = "{:11.0f}{:9.0f}{:15.0f}{:9.0f}{:16.1f}{:10.1f}{:17.0f}"
_TIMES = ("batch", "idle")


class Service:
    def __init__(self, folder):
        self._folder, self._port = folder, spare_port()
        self.used = 0  # CPU seconds, by the processes that have ended
        self.start()

    def start(self):
        folder, script = self._folder, Path(__file__).with_name("soak_service.py")
        command = [sys.executable, script, folder, "watch", folder / "logs", "--json"]
        command += ["--state", folder / "state", "--console", "0", "--metrics", str(self._port)]
        with open(folder / "alerts", "a") as alerts, open(folder / "messages", "a") as messages:
            self.process = psutil.Popen(command, stdout=alerts, stderr=messages)

    def stop(self, how):
        self.used = self.cpu()
        getattr(self.process, how)()
        if self.process.wait() and how == "terminate":
            sys.exit(f"FAILED watch did not stop cleanly. See {self._folder / 'messages'}.")

    def cpu(self):
        # The process's own clock, since /proc counts only hundredths of a second.
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(clock)):
            sys.exit(f"FAILED watch has ended. See {self._folder / 'messages'}.")
        return self.used + time.clock_gettime(clock.value)

    def idle(self):
        """CPU seconds a second with no traffic: the least of a few, since a save may be due."""
        spent = []
        for _ in range(_IDLE_TRIES):
            before = self.cpu()
            time.sleep(_IDLE)
            spent.append(self.cpu() - before)
        return min(spent) / _IDLE

    def wait_for(self, flows):
        def counted():
            return metrics(self._port)["botsieve_flows_total"]

        is_done = wait_until(lambda: counted() >= flows, lambda: self.process.poll() is None, 0.1)
        if not is_done or counted() > flows:
            sys.exit(
                f"FAILED watch did not count {flows:,} flows. See {self._folder / 'messages'}."
            )


def run_day(day, site, service, folder):
    batches, sizes, writing = [], [], 0
    for hour in range(24 * day, 24 * day + 24):
        began = time.process_time()
        tables, before = site.hour(hour), service.cpu()
        set_clock(folder, FIRST_DAY * DAY + (hour + 1) * HOUR)
        write_hour(folder / "logs", hour, tables)
        writing += time.process_time() - began
        if hour % 24 == 12 and day + 1 in RESTARTS:
            time.sleep(0.15)  # into the batch
            service.stop(RESTARTS[day + 1])
            service.start()
        service.wait_for(site.flows)
        batches.append(service.cpu() - before)
        sizes.append(service.process.memory_info().rss)
    files = [path for path in (folder / "state").rglob("*") if path.is_file()]
    return {
        "memory": median(sizes) / 1e6,
        "most": max(sizes) / 1e6,
        "batch": 1000 * sum(batches) / 24,
        "slowest": 1000 * max(batches),
        "idle": 1000 * service.idle(),
        "disk": sum(path.stat().st_size for path in files) / 1e6,
        "writing": 1000 * writing / 24,
    }


def checks(days, site, folder):
    """Each as (whether it holds, what was found)."""
    for name, most in MOST_GROWTH.items():
        # Writing the logs is the same work every day, so it shows how fast the machine then was.
        figures = [day[name] / (day["writing"] if name in _TIMES else 1) for day in days]
        growth = median(figures[LATE]) / median(figures[EARLY])
        yield growth <= most, f"{name}: {growth:.2f}x from the third week to the last, of {most}x"
    now = (FIRST_DAY + len(days)) * DAY
    with read_store(folder / "state") as store:
        for what, oldest, kept in (
            ("closed incident", "min(written) FROM incidents WHERE NOT open", KEPT_DAYS),
            ("alert", "min(written) FROM alerts", KEPT_DAYS),
            ("peer of a device", "min(last) FROM device_peers", KEPT_DAYS),
            ("hour of a device", f"min(hour) * {HOUR} FROM device_hours", KEPT_HOURS // 24),
        ):
            age = (now - store.query(f"SELECT {oldest}")[0][0]) / DAY
            yield age <= kept + 1, f"the oldest {what} is {age:.1f} days old, and {kept} are kept"
    samples = len(list((folder / "state" / RECENT).iterdir()))
    yield samples <= DAYS_KEPT, f"{samples} days have a sample, and {DAYS_KEPT} are kept"
    alerts = map(json.loads, (folder / "alerts").read_text().splitlines())
    alarmed = {alert["hardware"] for alert in alerts if alert["severity"] in ("medium", "high")}
    last_week = {hardware_of(s) for s, hour in site.infected.items() if hour // 24 >= len(days) - 7}
    found = len(last_week & alarmed)
    yield found > 0, f"it still alerts: on {found} of the last week's {len(last_week)} infections"


def main(folder, count, devices):
    for name in "logs", "state":
        shutil.rmtree(folder / name, ignore_errors=True)
    for name in "alerts", "messages":
        (folder / name).unlink(missing_ok=True)
    (folder / "logs").mkdir(parents=True)
    set_clock(folder, FIRST_DAY * DAY)
    site, service, days = Site(devices), Service(folder), []
    print(
        "day  memory MB     most  batch, CPU ms  slowest  idle, CPU ms/s  state MB  writing, CPU ms"
    )
    try:
        for day in range(count):
            days.append(run_day(day, site, service, folder))
            figures = _LINE.format(*days[-1].values())
            print(f"{day + 1:3}{figures}  {RESTARTS.get(day + 1, '')}", flush=True)
        service.stop("terminate")
    finally:
        if service.process.poll() is None:
            service.process.kill()
    print(f"{site.flows:,} flows, each counted once, in {service.used:.0f} s of CPU time")
    if count <= EARLY.stop:
        return "Too few days to tell whether anything grows."
    found = list(checks(days, site, folder))
    for holds, what in found:
        print("ok    " if holds else "FAILED", what)
    return not all(holds for holds, _ in found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--devices", type=int, default=1000)
    asked = parser.parse_args()
    sys.exit(main(asked.folder.resolve(), asked.days, asked.devices))
