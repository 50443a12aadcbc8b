"""From flows to the numbers that models take. A row has three forms here:

- Values: a raw number for each field, such as the duration or the state (`fields.py`).
- Inputs: the values expanded into bins and one-hot codes, for a network (`encoder.py`).
  `decoding.py` goes back from a mean of inputs to plausible values.
- Positions: a coordinate for each field, for measuring how alike two rows are (`positions.py`).

Flows have a fixed encoder (`flow_encoding.py`). For other tables, `pooling.py` fits one from the
sites' `statistics.py`. `context/` adds what one flow cannot show, such as its device and its peer's
name.
"""
