"""Keeps the gradient of a lookup as rows, so that a step costs those and not the table."""
