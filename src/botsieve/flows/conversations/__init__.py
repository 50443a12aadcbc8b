"""Turns a sensor's records into flows, where a record is not already one whole flow.

`stage.Conversations` runs the steps. `totals.py` subtracts running totals, `copies.py` drops
records that were exported twice, `pairing.py` joins the two directions, and `packet_rows.py` joins
rows of single packets. A format asks for them with the tags in `partial.py`.
"""
