"""The primitives that programs import from MindSpore's private modules, and `ops` does not show.

`_paths` gives each module here its import path, so it loads on first use.
"""
