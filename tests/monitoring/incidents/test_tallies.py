import numpy as np

from botsieve.monitoring.clock import Clock
from botsieve.monitoring.incidents.tallies import FINDING, OPENS_ANY, SIZE, TALK
from botsieve.monitoring.incidents.tally_table import TallyTable


def test_a_grid_of_devices_and_ports_spreads_over_the_table_as_if_at_random():
    """A set that overflows forgets a contact, and with it an incident."""
    findings, n = np.zeros(10_000, FINDING), np.arange(10_000)
    findings["device"], findings["peer"], findings["service"] = n % 1000, n % 1000, 1000 + n // 1000
    findings["weight"], findings["kind"], findings["opens"] = 1, TALK, OPENS_ANY
    filed = TallyTable().add(findings, Clock().advance(findings["end"]))
    assert filed.opened.all()
    in_sets = np.bincount(filed.slots[:, 0] // 16, minlength=SIZE // 16)
    assert 0.9 < in_sets.var() / in_sets.mean() < 1.1
