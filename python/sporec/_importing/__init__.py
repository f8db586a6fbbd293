"""Reads models that other programs wrote, as graphs that a `GraphCell` runs on our own ops."""
