"""How `ms-compile` and `ms-serve` end."""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn


class Command(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        sys.exit(f"{self.prog}: error: {message}")

    @contextmanager
    def running(self) -> Iterator[None]:
        """An exception becomes a short error. A signal unwinds, so that no partial file is left."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        try:
            yield
        except OSError as error:
            self.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        except Exception as error:
            notes = "".join(f"\n  {note}" for note in getattr(error, "__notes__", ()))
            self.error((str(error) or type(error).__name__) + notes)
