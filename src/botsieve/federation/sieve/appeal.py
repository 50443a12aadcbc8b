"""An appeal overturns a vote on labels that liars have won.

Small sites send no summary, so liars can be most of the voters while they are a minority of all
sites. The coordinator therefore trains two models, one on the winners' labels and one on the
losers', and every site tries both on its own rows.
"""

from collections.abc import Collection, Mapping

import numpy as np

from ..messages import Appraisal
from ..rules.base import State
from . import tuning

_PREFIX = "overruled/"


def overruled_sites(memory: State) -> set[str]:
    return {key.removeprefix(_PREFIX) for key in memory if key.startswith(_PREFIX)}


def overruling(sites: Collection[str], memory: State) -> State:
    """The memory in which these sites, and no others, have lost an appeal."""
    rest = {key: array for key, array in memory.items() if not key.startswith(_PREFIX)}
    return rest | {_PREFIX + site: np.array(True) for site in sites}


def upheld(answers: Mapping[str, Appraisal], population: int) -> bool:
    """Whether too many sites to be liars do clearly better on the second model, and few worse."""
    gains = np.array([answer.errors[0] - answer.errors[1] for answer in answers.values()])
    better, worse = (gains > tuning.CONTRADICTED).sum(), (gains < -tuning.CONTRADICTED).sum()
    return bool(worse <= tuning.MOST_LIARS * population < better)
