"""MindIR models. Each node calls our op of the same name, while the model is traced."""

from sporec._importing.mindir.graph import MindirGraph as read

__all__ = ["read"]
