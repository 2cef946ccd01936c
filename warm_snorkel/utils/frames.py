"""The kinds of frame that users pass. None of their libraries is imported: whoever holds one has done so."""

import sys
from typing import Any

import pandas as pd

from warm_snorkel.errors import WarmError


def is_dask_frame(data: Any) -> bool:
    return "dask.dataframe" in sys.modules and isinstance(data, sys.modules["dask.dataframe"].DataFrame)


def is_frame(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) or is_dask_frame(data)


def as_pandas(data: Any) -> Any:
    """A Polars or Arrow table or column in pandas, with rows numbered from 0. All else passes as it is."""
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "collect"):
        data = data.collect()
    return data.to_pandas() if library in ("polars", "pyarrow") and hasattr(data, "to_pandas") else data


def as_plain_column(data: Any) -> Any:
    """A Polars or Arrow column as an array, since it has no index to go by. All else passes as it is."""
    converted = as_pandas(data)
    if converted is not data and isinstance(converted, pd.DataFrame):
        raise WarmError("A Polars or Arrow table has no index to name rows by. Pass their positions.")
    return data if converted is data else converted.to_numpy()
