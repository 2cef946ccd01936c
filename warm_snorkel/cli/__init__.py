"""The `warm` command. It imports the library only once a command runs, so that `--help` is instant."""

import atexit
import gc
from typing import TYPE_CHECKING

from warm_snorkel.cli.console import run

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["demo_table", "main", "run"]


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


def demo_table() -> "pd.DataFrame":
    """scikit-learn's breast cancer data, with snake_case columns and the class names in `diagnosis`."""
    from sklearn.datasets import load_breast_cancer

    data = load_breast_cancer(as_frame=True)
    table = data.data.rename(columns=lambda name: name.replace(" ", "_"))
    return table.assign(diagnosis=data.target_names[data.target].tolist())
