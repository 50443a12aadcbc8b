"""The two papers' experiments, and the methods that serve only as their comparisons."""
