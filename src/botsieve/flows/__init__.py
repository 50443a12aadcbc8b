"""The flow record, and reading it from the files that users have."""
