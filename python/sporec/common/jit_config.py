"""Settings for MindSpore's compiler. They are checked and kept, and can change no result here."""

from typing import Any

from sporec._compiling import _HINTS
from sporec._sites import current_site

_CHOICES = {
    "jit_level": ("", "O0", "O1", "O2"),
    "exc_mode": ("auto", "sink", "no_sink"),
    "jit_syntax_level": ("", "STRICT", "COMPATIBLE", "LAX"),
    "debug_level": ("RELEASE", "DEBUG"),
    "infer_boost": ("", "on", "off"),
}


class JitConfig:
    def __init__(
        self,
        jit_level: str = "",
        exc_mode: str = "auto",
        jit_syntax_level: str = "",
        debug_level: str = "RELEASE",
        infer_boost: str = "off",
        **kwargs: Any,
    ) -> None:
        site = current_site("JitConfig")
        values = (jit_level, exc_mode, jit_syntax_level, debug_level, infer_boost)
        chosen = dict(zip(_CHOICES, values, strict=True))
        for name, value in chosen.items():
            if value not in _CHOICES[name]:
                raise ValueError(f"{site} needs one of {_CHOICES[name]} as {name}, got {value!r}")
        for name in kwargs.keys() - {*_HINTS, "backend"}:
            raise TypeError(f"{site} has no option {name!r}")
        self.jit_config_dict = chosen | kwargs
