"""Poisoning attacks, for simulations. A subclass of `base.Attack` here is found by its `name`.

The attacking sites act together as a coalition, and are called its members. `cohort.py` answers the
coordinator in their place.
"""
