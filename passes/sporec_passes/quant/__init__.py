"""Lowers fake-quant: to float ops that fuse, or to a network that computes in integers."""
