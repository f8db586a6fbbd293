"""The library that this process runs the cases on."""

import importlib
import os

ms = importlib.import_module(os.environ.get("COMPARED_LIBRARY", "sporec"))
