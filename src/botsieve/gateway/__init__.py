"""A site's one service: it detects, and gives the federation what the site has learnt."""
