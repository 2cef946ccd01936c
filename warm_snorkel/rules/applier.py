"""Apply rules to a frame a column at a time."""

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction
from snorkel.labeling.apply.core import ApplierMetadata, BaseLFApplier

from warm_snorkel.errors import WarmError, WarmWarning
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.lf.parameter_set import ParameterSet, checked_rules
from warm_snorkel.rules.lf.votes import ABSTAIN, Likeliest, as_class, as_number, as_vote
from warm_snorkel.rules.tracing.batches import after_batches
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.rules.tracing.row_loop import TITLE, RowTask, run_on_rows
from warm_snorkel.rules.tracing.vectorized import trace_by_column
from warm_snorkel.utils.arrays import Positions, Vote
from warm_snorkel.utils.frames import as_pandas
from warm_snorkel.utils.progress import bar

_MIN_TRACED_ROWS = 256  # below this, running the bodies is quicker than tracing them


class _Voting(RowTask):
    """Collects a rule's votes as Snorkel's appliers read them."""

    def __init__(self, body: Body, table: Table, tolerant: bool) -> None:
        super().__init__(body, table)
        traced = _traced_votes(body, table) if table.size >= _MIN_TRACED_ROWS else None
        self.stopped = traced is not None
        self.votes = np.empty(table.size, dtype=Vote) if traced is None else traced
        self.faults: list[tuple[int, str]] = []
        self.truncated: Any = None
        self._tolerant = tolerant
        self._call = self.body.call

    def run(self, x: Any) -> int:
        result = self._call(x)
        if type(result) is int:
            return result
        if type(result) is Likeliest:
            return int(result)
        result = as_number(result)
        if isinstance(result, float) and result % 1 > 0:
            self.truncated = result
            return int(result // 1)
        return as_vote(self.body.name, result)

    def fail(self, position: int, error: Exception) -> int:
        if not self._tolerant:
            super().fail(position, error)
        self.faults.append((position, type(error).__name__.replace("BadResult", "RuleError")))
        return ABSTAIN

    def store(self, rows: Positions, results: list[int]) -> None:
        votes = np.maximum(results, ABSTAIN)
        if votes.max() > np.iinfo(self.votes.dtype).max:
            self.votes = self.votes.astype(np.int64)
        self.votes[rows] = votes


class _Checking(_Voting):
    """Counts as a fault whatever the label model would refuse."""

    def run(self, x: Any) -> int:
        return as_class(self.body.name, self._call(x))


class ColumnarLFApplier(BaseLFApplier):
    """A much faster `PandasLFApplier`, for plain and soft rules alike.

    Examples
    --------
    >>> from snorkel.labeling import LabelingFunction
    >>> old = LabelingFunction("old", lambda x: 1 if x.age > 60 else -1)
    >>> ColumnarLFApplier([old]).apply(pd.DataFrame({"age": [71, 35]})).tolist()
    [[1], [-1]]
    """

    def __init__(self, lfs: Iterable[LabelingFunction]) -> None:
        self._lfs = checked_rules(lfs)  # Snorkel's own `__init__` fails on an empty list
        self._lf_names = [lf.name for lf in self._lfs]

    def apply(
        self,
        df: pd.DataFrame,
        progress_bar: bool = True,
        fault_tolerant: bool = False,
        return_meta: bool = False,
    ) -> Any:
        """Give the vote matrix, of shape (rows, rules), in the frame's order.

        Parameters
        ----------
        df
            The rows: a pandas frame with any index, or a Polars or Arrow table
        progress_bar
            Whether to show progress, if the work takes over a second
        fault_tolerant
            Whether a rule abstains on a row where it fails, instead of raising `RuleError`
        return_meta
            Whether to return `(L, ApplierMetadata)`, which counts each rule's faults
        """
        df = as_pandas(df)
        jobs = self._run(df, _Voting, fault_tolerant, progress_bar)
        for job in jobs:
            if job.truncated is not None:
                warnings.warn(
                    f"Rule {job.body.name!r} returned {job.truncated!r}, which is rounded down, "
                    "as in Snorkel. For a probability, use @soft_labeling_function(label=...).",
                    WarmWarning,
                    stacklevel=2,
                )
        L = np.array([job.votes for job in jobs]).reshape(len(jobs), len(df)).T.astype(int, order="C")
        faults = defaultdict(int, {job.body.name: len(job.faults) for job in jobs if job.faults})
        return (L, ApplierMetadata(faults)) if return_meta else L

    def faults(self, df: pd.DataFrame) -> pd.DataFrame:
        """List the rows that break a rule: index label, rule and the error's type, never any data."""
        df = as_pandas(df)
        jobs = self._run(df, _Checking, tolerant=True, progress=False)
        found = [(position, job.body.name, error) for job in jobs for position, error in job.faults]
        faults = pd.DataFrame(sorted(found, key=lambda fault: fault[0]), columns=["row", "rule", "error"])
        return faults.assign(row=df.index.take(faults["row"].to_numpy(int)).to_flat_index())

    def _run(self, df: pd.DataFrame, kind: type[_Voting], tolerant: bool, progress: bool) -> list[_Voting]:
        bodies = [Body(lf) for lf in self._lfs]
        with Table(df, len(bodies)) as table, after_batches(bodies, table, progress) as (bodies, tables):
            shown = bar(range(len(bodies)), TITLE, "rule", progress)
            jobs = [kind(bodies[at], tables[at], tolerant) for at in shown]
            run_on_rows([job for job in jobs if not job.stopped], progress)
        return jobs


def _traced_votes(body: Body, table: Table) -> np.ndarray | None:
    if body.soft and body.lf._uses_torch:  # only proxy parameters can take a column through torch
        try:
            body = Body(body.lf, ParameterSet([body.lf])).changed(pre=body.pre)
            body.check_parameters()
        except WarmError:  # what cannot be refined can still vote
            return None
    traced = trace_by_column(body, table)
    return None if traced is None else traced.votes
