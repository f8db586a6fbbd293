"""The two objects through which programs drive MindSpore's modes by hand."""

from typing import Any

from sporec import _lazy


class EagerExecutor:
    def sync(self) -> None:
        """Runs the ops that are waiting, so that their errors come now."""
        _lazy.flush_if_outermost()


class GraphExecutor:
    def compile(self, obj: Any, *args: Any, phase: str = "predict", **kwargs: Any) -> Any:
        """Compiles a Cell without running it. `phase` only names the graph."""
        kwargs.pop("auto_parallel_mode", None)  # classic scripts repeat what the context says
        obj.compile(*args, **kwargs)
        return phase, True

    def run(self, obj: Any, *args: Any, phase: str = "predict") -> Any:
        return obj.compile_and_run(*args)

    __call__ = run
