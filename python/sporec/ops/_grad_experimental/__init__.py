"""MindSpore's path to the registry of gradients."""
