"""Each file here is a subcommand, named `command`. It imports its work only when run."""
