"""Parameter servers: processes that hold weights, and run their optimizers for the workers."""
