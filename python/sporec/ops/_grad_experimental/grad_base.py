"""Where the gradient of a user's primitive is registered."""

from sporec.ops._user_primitives import bprop_getters

__all__ = ["bprop_getters"]
