"""botsieve on stock Flower: a federation as a Flower app, and the rules as a Flower strategy."""
