"""`ms-serve`. It is part of the runtime, so that serving a `.spx` needs no compiler."""
