"""The second paper: a genetic search for features, and a tree ensemble tuned by annealing."""
