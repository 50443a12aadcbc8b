"""From flows to the numbers that models take."""
