"""`botsieve watch`: the one service of a site."""
