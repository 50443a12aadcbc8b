"""Checks that a centre could be the mean of some encoded rows, to catch forged summaries."""

import numpy as np

from .encoder import Code, Encoder, field_layouts

_ROUNDING = 2e-3  # of a float32 sum over a large group
_NARROWEST = 0.01  # of a log's range; float32 cannot tell the logs of a narrower one apart


def impossible_field(encoder: Encoder, centres: np.ndarray) -> str | None:
    """The name of a field in which one of the means is that of no rows, if there is one."""
    layouts = zip(encoder.fields.names, field_layouts(encoder), strict=True)
    for name, (at, knots, origin, span) in layouts:
        missing, listed, ramps = (centres[:, at[k]] for k in (Code.MISSING, Code.EQUALS, Code.RAMP))
        present = 1 - missing.sum(axis=1, keepdims=True)
        # A row that is part-way up one ramp is at the top of all the ramps below.
        beyond = np.hstack([present, ramps, 0 * present])
        surplus = [missing, listed, present - listed.sum(axis=1, keepdims=True), -np.diff(beyond)]
        logs = at[Code.LOG]
        for log in logs[span[logs] > _NARROWEST] if len(knots) else ():
            levels = ((np.sign(knots) * np.log1p(np.abs(knots))) - origin[log]) / span[log]
            rises = np.diff(np.concatenate([[-1], levels.clip(-1, 2), [2]]))
            most = beyond[:, np.append(0, np.arange(len(knots)))] @ rises - present[:, 0]
            least = beyond[:, 1:] @ rises[:-1] - present[:, 0]
            surplus += [most - centres[:, log], centres[:, log] - least]
        if any(each.min(initial=0) < -_ROUNDING for each in surplus):
            return name
    return None
