"""The review of the sites' summaries, and its product: the probes.

Probes are synthetic rows with believed labels. They stand in for the flows that the coordinator
never sees, so that it can train and test models itself.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...features.fields import Fields
from ...features.flow_encoding import masked, with_totals
from ...seeds import stream
from ..evidence import ClaimedRows, EncodedRows, Review
from ..messages import Description, Schema, Summary
from ..recipe import MASKED_SHARE
from ..site import log_shares
from . import tuning
from .blame import disputes, proven_liars
from .draws import Draws, as_summary, spread
from .overruling import classes_cut, overruled
from .triggers import FoundTrigger, find_triggers
from .votes import cells_of, victors, vote

ANCHOR = "(anchor)"
_PLANTED = "its benign traffic is attacks of many kinds with one {}: a backdoor's trigger"
_MOST_ANCHOR_ROWS = 4000


def review(
    summaries: Mapping[str, Summary],
    members: Mapping[str, Description],
    anchor: EncodedRows | None,
    schema: Schema,
    seed: int,
    approved: Sequence[tuple[str, int]] | None = None,
    appealed_against: Collection[str] = (),
) -> Review | None:
    """Vote on labels, find triggers and liars, and sample the probes from what is believed.

    None if nothing is believed, as when no site is large enough to send a centre and there is no
    anchor.
    """
    sent = {site: summary for site, summary in summaries.items() if len(summary.labels)}
    heard, rng = overruled(sent, approved or (), schema.encoder), stream(seed, "review")
    cut = classes_cut(sent, heard)
    if anchor is not None and len(anchor):
        some = rng.permutation(len(anchor))[:_MOST_ANCHOR_ROWS]
        heard[ANCHOR] = as_summary(EncodedRows(anchor.inputs[some], anchor.labels[some]))
    if not heard:
        return None
    draws, fields = Draws.of(heard, schema.encoder, rng), schema.encoder.fields
    names = np.array(draws.sites)[draws.owners]
    vouched = names == ANCHOR
    for site, label in approved or ():
        # Approving a site's benign does not vouch for all the rest of its benign traffic.
        vouched |= (names == site) & (draws.labels == label) & (label > 0)
    beaten = np.isin(names, list(appealed_against)) & ~vouched
    cells = cells_of(draws.places, rng)
    tally = vote(draws, cells, vouched, ~beaten)
    triggers = list(find_triggers(draws, tally.belief * ~beaten, fields, rng))
    triggered = np.any([0 * vouched, *(each.doubted for each in triggers)], axis=0) & ~vouched
    planters = [site for each in triggers for site in each.planters]
    # More may be hidden in the benign traffic of a site with a trigger than was found.
    silenced = (
        beaten | triggered | (np.isin(draws.owners, planters) & (draws.labels == 0) & ~vouched)
    )
    if triggers:
        tally = vote(draws, cells, vouched, ~silenced)
    trusted = draws.sites.index(ANCHOR) if ANCHOR in heard else None
    liars = proven_liars(draws, cells, tally, schema.classes, len(members), trusted, rng)
    for each in triggers:
        reason = _PLANTED.format(fields.names[each.fields[0]])
        liars |= {draws.sites[site]: reason for site in each.planters}
    liars.pop(ANCHOR, None)
    belief = tally.belief * ~silenced
    if not belief.any():
        return None
    sources = spread(_odds(draws, belief), tuning.PROBES, rng)
    sources, values = _with_stamped(draws, sources, triggers, fields, rng)
    poorer = values.copy()
    if fields.whole_flows:
        chosen = rng.random(len(values)) < MASKED_SHARE
        poorer[chosen] = masked(values[chosen], rng)
    believed = np.where(beaten | triggered, 0, 1 - tally.lost)
    return Review(
        probes=EncodedRows(schema.encoder.expand(poorer), draws.labels[sources]),
        probe_values=values,
        owners=draws.owners[sources],
        sites=draws.sites,
        encoder=schema.encoder,
        shares=np.bincount(draws.labels, draws.voices * belief, len(schema.classes)),
        claims=_claims(draws, believed, sent, heard, members, len(schema.classes), rng),
        excluded=liars,
        disputes=tuple(disputes(draws, tally, schema.classes, cells, liars)),
        overruled=cut,
        victors=tuple(victors(draws, cells, tally)),
    )


def _odds(draws: Draws, belief: np.ndarray) -> np.ndarray:
    """Each draw's odds of becoming a probe.

    Classes get shares by the root of their weight, which favours small ones. A class with many
    flows gets up to an equal share even if few sites hold it.
    """
    odds = draws.odds * belief
    by_class, flows = (np.bincount(draws.labels, each) for each in (odds, draws.flows * belief))
    floor = np.minimum(flows / flows.sum(), 1 / np.count_nonzero(by_class))
    shares = np.maximum(np.sqrt(by_class) / np.sqrt(by_class).sum(), floor)
    shares[0] = max(shares[0], tuning.BENIGN_PROBES / (1 - tuning.BENIGN_PROBES) * shares[1:].sum())
    return odds * (shares / by_class.clip(1e-30))[draws.labels]


def _with_stamped(
    draws: Draws,
    sources: np.ndarray,
    found: Sequence[FoundTrigger],
    fields: Fields,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The probes' sources and values, with some attacks added that bear each trigger."""
    attacks, values = sources[draws.labels[sources] > 0], [draws.values[sources]]
    for trigger in found if len(attacks) else ():
        originals = rng.choice(attacks, int(tuning.STAMPED * tuning.PROBES / len(found)))
        before = draws.values[originals]
        taken = trigger.shared & (rng.random((len(before), 1)) < 0.5)
        taken[:, trigger.fields] = True
        stamped = np.where(taken, rng.choice(draws.values[trigger.bearers], len(before)), before)
        values.append(with_totals(stamped, before) if fields.whole_flows else stamped)
        sources = np.append(sources, originals)
    return sources, np.concatenate(values)


def _claims(
    draws: Draws,
    believed: np.ndarray,
    sent: Mapping[str, Summary],
    heard: Mapping[str, Summary],
    members: Mapping[str, Description],
    n_classes: int,
    rng: np.random.Generator,
) -> dict[str, ClaimedRows]:
    claims, credence = {}, draws.share_of_sites(believed)
    bounds = np.searchsorted(draws.owners, np.arange(len(draws.sites) + 1))
    for position, site in enumerate(draws.sites):
        if summary := sent.get(site):
            own = np.arange(bounds[position], bounds[position + 1])
            rows = own[spread(draws.voices[own], tuning.TRIAL_ROWS // 2, rng)]
            counts = np.bincount(summary.labels, summary.counts, n_classes)
            standing = heard[site].counts.sum() / counts.sum()  # what no approval has overruled
            left_out = (1 - standing * counts.sum() / members[site].rows) / tuning.MOST_LEFT_OUT
            fidelity = np.clip(1 - left_out, 0, 1) * min(len(summary.labels) / tuning.SHARP, 1)
            drawn = draws.values[rows], draws.labels[rows]
            claims[site] = ClaimedRows(
                *drawn, log_shares(counts), standing * credence[position], fidelity
            )
    return claims
