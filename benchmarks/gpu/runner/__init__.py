"""What runs on the card's machine. It needs numpy, ml_dtypes and cuda-bindings."""
