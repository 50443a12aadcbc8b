"""Keeps the shared network and the catalogue under 2 MB together, however many sites there are.

Only the guard's trees and the catalogue's means grow with the sites, so only they are ever cut.
Each has a room of its own, or every new network would change the catalogue too.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..detector.detector import Detector
from ..detector.shared_network import SharedNetwork
from ..federation.site_fit.catalogue import Catalogue
from ..models.trees.forest import Forest
from ..seeds import stream
from ..transport.catalogue_file import pack_catalogue

MODEL_BYTES, CATALOGUE_BYTES = 750_000, 1_240_000


def model_to_send(model: Detector) -> bytes:
    (part,) = model.parts
    if not (isinstance(part, SharedNetwork) and (guard := part.guard)):
        return model.to_bytes()

    def packed(trees: int) -> bytes:
        return Detector([replace(part, guard=_first_trees(guard, trees))]).to_bytes()

    return _within(MODEL_BYTES, packed, len(guard.roots))


def catalogue_to_send(catalogue: Catalogue) -> bytes:
    """Every source keeps its first mean, then every source its second, while there is room."""
    sources = catalogue.sources
    rank = np.arange(len(sources)) - np.searchsorted(sources, sources)
    # By lot, since the sources are in the order of their traffic.
    lots = stream(0, "room").permutation(len(sources))[sources]
    order = np.lexsort((lots, rank))

    def packed(means: int) -> bytes:
        kept = np.sort(order[:means])
        numbers = np.unique(sources[kept], return_inverse=True)[1]
        centres, labels = catalogue.centres[kept], catalogue.labels[kept]
        return pack_catalogue(replace(catalogue, centres=centres, labels=labels, sources=numbers))

    return _within(CATALOGUE_BYTES, packed, len(sources))


def _within(room: int, packed: Callable[[int], bytes], count: int) -> bytes:
    """With as many of `count` pieces as fit."""
    if len(data := packed(count)) > room and (least := len(packed(1))) > room:
        room += least  # the columns of a very wide table fill it by themselves
    while len(data) > room:
        count = max(1, min(count - 1, int(0.99 * count * room / len(data))))
        data = packed(count)
    return data


def _first_trees(forest: Forest, count: int) -> Forest:
    """The guard's trees are drawn alike and averaged, so fewer only make its vote coarser."""
    if count == len(forest.roots):
        return forest
    later = forest.roots[count:]
    end = later[later >= 0].min(initial=len(forest.feature))
    splits = "feature", "threshold", "missing_right", "children"
    kept = {name: getattr(forest, name)[:end] for name in splits}
    return replace(forest, roots=forest.roots[:count], columns=forest.columns[:count], **kept)
