"""The round, the site, screening and the rules."""
