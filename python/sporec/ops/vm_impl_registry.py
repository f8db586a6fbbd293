"""Where the Python implementation of a user's primitive is registered."""

from sporec.ops._user_primitives import vm_impl_registry

__all__ = ["vm_impl_getters", "vm_impl_registry"]

vm_impl_getters = vm_impl_registry
