"""Compares the sites' summaries: who contradicts whom, and which centres to believe."""
