"""Searches for the columns and the settings that validate best."""
