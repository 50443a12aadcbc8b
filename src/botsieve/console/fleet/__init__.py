"""The pages of a federation's folder: one view of all sites."""
