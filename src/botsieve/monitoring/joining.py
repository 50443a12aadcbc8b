"""Makes one finding for each flow of several analysers', so that one contact is one incident."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from .incidents.tracker import Findings


def joined(several: Sequence[Findings]) -> Findings:
    """A flow keeps its greatest weight, and the words of the analyser that rates it worst.

    A mark on one analyser's finding takes nothing from another's, nor adds to it.
    """
    if len(several) == 1:
        return several[0]
    count = len(several[0].weight)
    opens = np.max([np.where(f.weight > 0, f.opens, 0) for f in several], axis=0)
    weight, plain = np.full(count, -1.0), np.zeros(count, bool)
    severity, strength = np.zeros(count, np.uint8), np.zeros(count, np.float32)
    finder = reason = blank = pl.repeat(None, count, dtype=pl.String, eager=True)
    for found in several:
        counts = (found.weight > 0) & (found.opens == opens)
        weight = np.maximum(weight, np.where(counts, found.weight, np.minimum(found.weight, 0)))
        plain |= counts & found.plain
        if found.finder is not None and counts.any():
            as_bad = (found.severity == severity) & (found.weight > strength)
            worse = counts & ((found.severity > severity) | as_bad)
            severity = np.where(worse, found.severity, severity).astype(np.uint8)
            strength = np.where(worse, found.weight, strength)
            finder = found.finder.zip_with(pl.Series(worse), finder)
            reason = (blank if found.reason is None else found.reason).zip_with(
                pl.Series(worse), reason
            )
    opens = np.where(weight > 0, opens, several[0].opens).astype(np.uint8)
    return Findings(weight, opens, plain, finder, severity, strength, reason)
