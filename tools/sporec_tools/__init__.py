"""The command-line tools: `ms-opt` and `ms-run`."""
