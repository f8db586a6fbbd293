"""The logger that MindSpore programs write to. `GLOG_v` sets its level, from 0 (debug) to 4."""

import logging
import os

__all__ = ["critical", "debug", "error", "get_level", "info", "warning"]

_LEVELS = {"0": "DEBUG", "1": "INFO", "2": "WARNING", "3": "ERROR", "4": "CRITICAL"}


def get_level() -> str:
    return os.environ.get("GLOG_v", "2")  # noqa: SIM112


_logger = logging.getLogger("sporec.log")
_logger.setLevel(_LEVELS.get(get_level(), "WARNING"))
_logger.propagate = False
_logger.addHandler(_handler := logging.StreamHandler())
_handler.setFormatter(logging.Formatter("[%(levelname)s] %(pathname)s:%(lineno)d: %(message)s"))

debug, info, warning = _logger.debug, _logger.info, _logger.warning
error, critical = _logger.error, _logger.critical
