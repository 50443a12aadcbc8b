"""What the paper prints. Three rates are accuracy, detection and false positives, in %."""

TITLE = "Genetic algorithm and ensemble, reproduced"
CITATION = (
    '"Securing IoT Communications via Anomaly Traffic Detection: Synergy of Genetic Algorithm and '
    'Ensemble Method". Its figures are from its own extract of CTU-13.'
)
DATA = "CTU-13"

# Section 4.
BOTNET_ROWS, NORMAL_ROWS = 4775, 20_902
ATTACK_SHARE = BOTNET_ROWS / (BOTNET_ROWS + NORMAL_ROWS)

# The abstract: the false positive rate, and the gains over existing methods.
ABSTRACT_FPR = 10.0
GAINS = (12.5, 14.0, -9.3)

# Table 3: fitness, where higher is better, on a scale that the paper does not define.
ITERATIONS = (10, 20, 30, 40, 50)
FITNESS = {
    "ChOA": (110, 137, 144, 175, 188),
    "SSO": (82, 111, 129, 146, 170),
    "SPA": (73, 106, 121, 137, 162),
    "PSO": (86, 108, 140, 153, 181),
}
OWN_FITNESS = (129, 152, 178, 198, 210)

# Table 4.
RATES = (98.0, 95.0, 7.8)
OTHER_PAPERS = {
    "Sharma and Babbar (2024)": ("CTU-13", 95.2, 92.5, 18.0),
    "Elnakib et al. (2023)": ("Bot-IoT", 94.5, 91.2, 24.5),
    "Ullah and Mahmoud (2019)": ("N-BaIoT", 92.3, 89.0, 20.1),
}

# Table 5.
FOLDS = (
    (97.2, 94.3, 8.3),
    (98.5, 95.3, 7.6),
    (97.9, 94.8, 8.1),
    (98.3, 95.2, 7.5),
    (97.8, 95.0, 7.9),
)
FOLD_MEANS = (97.9, 95.2, 7.88)
FOLD_SPREADS = (0.7, 0.9, 0.4)

# Table 6. Its soft vote has Table 4's figures.
HARD_RATES = (96.3, 93.0, 12.4)

# The text on Figure 5: false positives and false negatives, by phase and % of the rows.
ERRORS = {
    ("training", 80): (27, 60),
    ("testing", 20): (7, 20),
    ("training", 70): (28, 33),
    ("testing", 30): (12, 50),
}
