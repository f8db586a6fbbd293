"""Shares a function among devices: docs/parallel.md describes the design."""
