"""One list of classes for a site's rows and the federation's catalogue."""

from dataclasses import replace

import numpy as np

from ..deployment.spelling import respell
from ..federation.site_fit.catalogue import Catalogue
from ..flows.record import MAX_CLASSES, Traffic
from .rows import relabelled

OTHER = "other attack"


def agreeing(own: Traffic, catalogue: Catalogue) -> tuple[Traffic, Catalogue]:
    """The site's rows and the catalogue, with one spelling and one list of classes.

    A model has room for MAX_CLASSES, and other sites could fill it. So the site's own classes come
    first, then the most reported, and the rest are all called "other attack".
    """
    spelt = respell(own.flows["label"].unique().sort(), catalogue.classes)
    if len({*catalogue.classes, *spelt.values()}) <= MAX_CLASSES:
        return relabelled(own, spelt), catalogue
    sizes = np.bincount(catalogue.labels, minlength=len(catalogue.classes))
    theirs = [catalogue.classes[at] for at in np.argsort(-sizes, kind="stable")]
    wanted = dict.fromkeys([catalogue.classes[0], OTHER, *spelt.values(), *theirs])
    classes = tuple(wanted)[:MAX_CLASSES]
    places = np.array([classes.index(n if n in classes else OTHER) for n in catalogue.classes])
    names = {ours: name if name in classes else OTHER for ours, name in spelt.items()}
    return relabelled(own, names), replace(
        catalogue, classes=classes, labels=places[catalogue.labels]
    )
