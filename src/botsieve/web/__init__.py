"""What the console, the metrics and the coordinator share as HTTP servers."""
