"""Ascend task lists: their format, their verifier and their simulator. There is no device."""
