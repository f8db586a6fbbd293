"""Writing a network in the formats of other programs. Each has a module with a `write`."""
