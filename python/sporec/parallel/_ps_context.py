"""The role of this process, as MindSpore's model zoo asks for it."""

from sporec._servers.context import get_ps_context


def _is_ps_mode() -> bool:
    return bool(get_ps_context("enable_ps"))


def _is_role_worker() -> bool:
    return _is_ps_mode()


def _is_role_pserver() -> bool:
    """A server's script never gets past `set_ps_context`."""
    return False


def _is_role_sched() -> bool:
    """MPI needs no scheduler."""
    return False
