"""A file per attack, and the cohort that carries one out."""
