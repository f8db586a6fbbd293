"""Loads and runs compiled programs. Imports nothing of the compiler."""
