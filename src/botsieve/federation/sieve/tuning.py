"""Every number that was tuned for the sieve: its review, its trials and what it publishes.

`benchmarks/knockouts.py` switches each check off through them, and measures what is lost.
"""

# The review
CELL = 3.0  # a cell's width in bins
GRIDS = 8  # each is shifted at random, so that no liar knows where the cells' edges fall
VOTES = 3  # after each, sites that lost traffic have less say
TRUST_POWER = 3  # how steeply trust falls with the share that is lost
CLASS_PRIOR = 1.0  # in sites: added to a class's voices, so that a tiny class cannot win them all
DISPUTED = 0.05  # of a site's traffic, lost to one other label
CONTRADICTED = 0.15  # of a site's traffic, labelled otherwise by one other site
MOST_LIARS = 0.44  # of the sites: the 40% that the coordinator's model withstands, and some room

# Triggers
TRIGGER_SHARE = 0.1  # of a site's benign traffic; less may be an honest site's chance likeness
TRIGGER_FIXED = 0.7  # of the rows with one of its values, that have another of them too
TRIGGER_CENTRES = 6  # at least; the rows of one blurred centre are varied by chance
TRIGGER_RARE = 0.05  # of attacks have its value anyway, at most
TRIGGER_ALIKE, TRIGGER_REACH = 0.25, 0.15  # so many rows lie within that share of attacks' variety
TRIGGER_VARIETY = 0.4  # and those rows have this share of it
TRIGGER_AMPLE = 1.5  # times both, where the value is rough, common, a port or zero
TRIGGER_MIXED = 0.8  # its rows have this share of all traffic's variety
STAMPED = 0.1  # attack probes that are given a trigger, for each probe

# Training on probes
THOROUGHNESS = 8  # rows drawn from a blurred centre, for each that an own model draws
PROBES, BENIGN_PROBES = 20_000, 0.4  # and the share that is benign, since it is the most varied
START_STEPS, FIT_STEPS, FIT_RATE = 150, 2000, 0.002  # before the first round; with no rounds
POLISH_STEPS, POLISH_RATE = 400, 0.0002

# Weighing updates
PLAIN_RATE = 150  # the rate of plain descent, for each unit of Adam's
EVENNESS = 0.5  # plain descent is slow to learn rare classes, so sites draw them more often
TRIAL_ROWS = 192
SLIGHT = 0.02  # a share of rows that is too small to mean anything
BEARABLE = 0.04  # of the probes may be turned wrong, before an update's weight is halved
UNSUMMARISED = 0.5  # the say of a site that is too small for a summary
FEWEST_SHARES = 0.3  # of a round's sites: the least that the weights are divided by
CLIP = 3.0  # an update may be so many times the usual length
LONGEST = (0.02, 0.25)  # and that is held between these shares of the model's own length

# Naming by updates
SHARP, MOST_LEFT_OUT = 48, 0.2  # the centres that a summary needs to stand for its site's rows
FADING = 0.97  # a round's weight in a site's record, for each later round of that site
HARM_BIAS, HARM_CHANCE = 0.04, 0.45  # a record is suspect past the one, and the other over its root
EARLY_ROUNDS = 40  # after so many, slight harm counts half
RUINOUS = 0.3  # of a site's own traffic, turned wrong; no blur explains that

# Publishing
MOST_REGRET = 0.03  # the most that one site's errors can count for or against a model
GUARD_LEVELS = (0.03, 0.06, 0.1, 0.15, 0.2)  # the shares of its trees that must second "benign"
GUARD_COST, INCREDIBLE_COST = 0.01, 0.35  # of a site's benign flows
