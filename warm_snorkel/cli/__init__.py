"""The `warm` command. It imports the library only once a command runs, so that `--help` is instant."""

import atexit
import gc

from warm_snorkel.cli.terminal.console import run

__all__ = ["main", "run"]


def main() -> None:
    """The entry point of `warm`."""
    from warm_snorkel.cli.app import app

    # Collecting garbage among torch's many objects, on import and at exit, is a third of a short run.
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        run(app)
    finally:
        gc.set_threshold(*thresholds)
