"""From the user's frame or vote matrix to the arrays that the methods work on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import MAX_ROWS, MAX_RULES, MAX_VOTES, check_limit
from warm_snorkel.model.data.features.coders import FeatureCoder, Features
from warm_snorkel.model.data.features.deferred import with_vectors
from warm_snorkel.model.data.features.embedding import Embed
from warm_snorkel.model.data.row_hashes import RowHashes, content_order
from warm_snorkel.model.data.soft.rules import CERTAIN, WIDTH, SoftRules
from warm_snorkel.model.data.soft.scales import Scales
from warm_snorkel.model.data.tag_name import TagName
from warm_snorkel.rules import ParameterSet, RuleTrace
from warm_snorkel.rules.graph.concat import confined, join_traces
from warm_snorkel.rules.graph.trace import as_certain
from warm_snorkel.utils.arrays import Floats, Mask, Positions, Vote, Votes, one_hot, sigmoid
from warm_snorkel.utils.serialization import saved_as

EMBEDDED = " (embedding)"  # follows the name of an embedded column
MIN_PROBABILITY = 1e-4  # times an even share: no model rules a class out


@dataclass(frozen=True)
class Traced:
    """Rows after the rules have run. From a vote matrix, `traces` is None."""

    votes: Votes  # (n, rules), at the user's own parameter values
    traces: Sequence[RuleTrace] | None
    columns: pd.DataFrame  # those named in `features`
    row_hashes: RowHashes | None = None  # only a pool's rows have them
    deferred: Mapping[str, Embed] = field(
        default_factory=dict
    )  # for the columns of vectors that are still empty

    @classmethod
    def of_matrix(cls, L: Any, cardinality: int, n_rules: int) -> Self:
        votes = _checked_votes(as_matrix(L), cardinality, n_rules)
        return cls(votes, None, pd.DataFrame(index=range(len(votes))))

    @classmethod
    def joined(cls, partitions: Sequence[Self]) -> Self:
        """Join partitions of one pool, end to end."""
        traces = [
            join_traces(each)
            for each in zip(*(partition.traces or () for partition in partitions), strict=True)
        ]
        # Categories that differ between the partitions would be joined as plain values.
        categorical = dict.fromkeys(partitions[0].columns.select_dtypes("category").columns, "category")
        columns = pd.concat([partition.columns for partition in partitions])
        columns = columns.astype(categorical) if categorical else columns
        row_hashes = RowHashes.joined(
            [partition.row_hashes for partition in partitions if partition.row_hashes]
        )
        return cls(np.vstack([partition.votes for partition in partitions]), traces, columns, row_hashes)

    @property
    def _exact_columns(self) -> pd.DataFrame:
        """By name. Text stands for its embedding, whose last bits depend on the rest of its batch."""
        inexact = [name for name, text in _embedded(self.columns).items() if self.columns[text].notna().any()]
        return self.columns[sorted((name for name in self.columns if name not in inexact), key=str)]

    def hashed(self, initial: Floats) -> Self:
        hashes = RowHashes.of(self.votes, self.traces or (), self._exact_columns, initial)
        if texts := sorted(set(_embedded(self.columns).values()), key=str):
            hashes = hashes.ordered_by(self.columns[texts])  # so other rules need no other rows embedded
        return replace(self, row_hashes=hashes)

    def embedded(self, progress_bar: bool = False) -> Self:
        return replace(self, columns=with_vectors(self.columns, self.deferred, progress_bar), deferred={})

    def content_order(self, initial: Floats) -> Positions:
        assert self.row_hashes is not None
        return content_order(self.votes, self.traces or (), self._exact_columns, initial, self.row_hashes)

    def take(self, rows: Positions | slice) -> "Traced":
        traces = None if self.traces is None else [trace.take(rows) for trace in self.traces]
        row_hashes = self.row_hashes and self.row_hashes.take(rows)
        return Traced(self.votes[rows], traces, self.columns.iloc[rows], row_hashes, self.deferred)


@saved_as("Encoder", soft_pairs="soft_parts")
@dataclass(frozen=True)
class Encoder:
    """What a fit learns about the pool's columns. It encodes other rows in the same way."""

    cardinality: int
    soft_pairs: Positions  # (pairs, 2): the LF-class pairs of rules with parameters or scores
    scored: Positions  # the soft pairs that belong to `label=` rules
    scales: Scales
    features: FeatureCoder
    # The rules that give another model's probabilities.
    opinion_rules: Positions = field(default_factory=lambda: np.empty(0, np.intp))
    tag_name: TagName | None = None  # which gives one more opinion, after the rules'

    @classmethod
    def learn(
        cls,
        sample: Traced,
        counts: np.ndarray,
        parameters: ParameterSet | None,
        coder: FeatureCoder | None = None,
    ) -> Self:
        """Fit to a sample, given the pool's (rules, classes) vote counts, and any known `coder`."""
        traces = sample.traces or ()
        initial = np.empty(0) if parameters is None else parameters.initial
        pairs = [
            (rule, voted)
            for rule, trace in enumerate(traces)
            if trace.scored or (parameters is not None and parameters.named(rule))
            for voted in sorted({*trace.terms, *np.flatnonzero(counts[rule]).tolist()})
        ]
        if coder is None:
            made = {name for pair in _embedded(sample.columns).items() for name in pair}
            empty = [name for name in made if sample.columns[name].isna().all()]  # nothing to embed
            coder = FeatureCoder.learn(sample.columns.drop(columns=empty))
        return cls(
            cardinality=counts.shape[1],
            soft_pairs=np.array(pairs, np.intp).reshape(-1, 2),
            scored=np.flatnonzero([traces[rule].scored for rule, _ in pairs]),
            scales=Scales.learn([confined(trace) for trace in traces], initial, len(sample.votes)),
            features=coder,
            opinion_rules=_opinion_rules(traces, pairs, counts),
        )

    @property
    def reads_frame(self) -> bool:
        """Whether a frame tells the model more than its votes do."""
        return bool(len(self.soft_pairs) or self.features.columns or len(self.opinion_rules))

    def for_votes(self) -> Self:
        """An encoder that does only what crisp votes need."""
        none = self.scored[:0]
        return type(self)(self.cardinality, self.soft_pairs[:0], none, self.scales, FeatureCoder())

    def encode(self, traced: Traced, features: Features | None = None) -> "Rows":
        """`features` are the rows', if they have been encoded already."""
        votes, traces = traced.votes, traced.traces
        opinions = np.zeros((len(votes), len(self.opinion_rules), self.cardinality), np.float32)
        if traces is None:
            soft, coder = SoftRules.of_votes(votes, self.soft_pairs, self.scales), FeatureCoder()
        else:
            soft, coder = SoftRules.of_traces(traces, self.soft_pairs, self.scales, len(votes)), self.features
            for at, rule in enumerate(self.opinion_rules.tolist()):
                probabilities = self._probabilities(traces[rule], rule, soft)
                logs = np.log(probabilities + MIN_PROBABILITY / self.cardinality)
                opinions[:, at] = np.nan_to_num(logs - logs.mean(axis=1, keepdims=True))
        features = features or coder.encode(traced.columns)
        return Rows(self, votes, soft, features, opinions, traced.row_hashes, traces)

    def _probabilities(self, trace: RuleTrace, rule: int, soft: SoftRules) -> Floats:
        """(n, classes), and NaN where the rule abstains."""
        if trace.scored:
            (pair,) = np.flatnonzero(self.soft_pairs[:, 0] == rule)
            margins = soft.as_scores().margins(self.scales.start)[pair]
            logits = np.where(margins > -CERTAIN, margins / WIDTH, np.nan)
            return sigmoid(np.outer(logits, np.where(np.arange(2) == self.soft_pairs[pair, 1], 1, -1)))
        if trace.probabilities is None:
            return as_certain(trace.votes(self.scales.initial), self.cardinality)
        return trace.probabilities


@dataclass(frozen=True)
class Rows:
    """Encoded rows: of the pool, a sample of it, or a new frame."""

    encoder: Encoder
    votes: Votes  # (n, rules), at the user's own parameter values
    soft: SoftRules
    features: Features
    _rule_opinions: Floats
    _hashes: RowHashes | None
    _traces: Sequence[RuleTrace] | None
    _narrowings: tuple[Positions | slice, ...] = ()  # still to be applied to `_traces`, which few need

    def __len__(self) -> int:
        return len(self.votes)

    def take(self, rows: Positions | slice, features: Features | None = None) -> "Rows":
        """`features` are those of the `rows`, if they are at hand."""
        narrowed = (
            self.votes[rows],
            self.soft.take(rows),
            features or self.features.take(rows),
            self._rule_opinions[rows],
        )
        row_hashes = self._hashes and self._hashes.take(rows)
        return Rows(self.encoder, *narrowed, row_hashes, self._traces, (*self._narrowings, rows))

    @cached_property
    def opinions(self) -> Floats:
        """(n, opinion rules, classes): centred log probabilities, and 0 for an abstention."""
        if not (name := self.encoder.tag_name):
            return self._rule_opinions
        of_name = np.outer(name.log_odds(self.features), [-0.5, 0.5]).astype(np.float32)
        return np.concatenate([self._rule_opinions, of_name[:, None]], axis=1)

    @property
    def row_hashes(self) -> RowHashes:
        assert self._hashes is not None, "only a pool's rows have hashes"
        return self._hashes

    def confined(self) -> "Rows":
        """The same rows, with traces that do not depend on how the pool is partitioned."""
        return self.with_traces(None if self.traces is None else [confined(trace) for trace in self.traces])

    def with_traces(self, traces: Sequence[RuleTrace] | None) -> "Rows":
        return replace(self, _traces=traces, _narrowings=())

    @cached_property
    def traces(self) -> Sequence[RuleTrace] | None:
        if (traces := self._traces) is not None:
            for rows in self._narrowings:
                traces = [trace.take(rows) for trace in traces]
        return traces

    @cached_property
    def fixed(self) -> sparse.csr_array:
        """(n, rules * classes) indicators of the votes of the rules that are not soft."""
        is_fixed = np.ones(self.votes.shape[1], bool)
        is_fixed[self.encoder.soft_pairs[:, 0]] = False
        if not is_fixed.any():
            empty: Any = sparse.csr_array((len(self), len(is_fixed) * self.encoder.cardinality), dtype="f4")
            return empty
        votes = self.votes if is_fixed.all() else np.where(is_fixed, self.votes, Vote(-1))
        return one_hot(votes, self.encoder.cardinality)

    @cached_property
    def lacks_fixed_votes(self) -> Mask:
        return np.diff(self.fixed.indptr) == 0

    def votes_at(self, values: Floats) -> Votes:
        """The crisp votes with other parameter values."""
        if np.array_equal(values, self.encoder.scales.initial) or self.traces is None:
            return self.votes
        return stack_votes(self.traces, values, len(self))


def stack_votes(traces: Sequence[RuleTrace], values: Floats, n_rows: int) -> Votes:
    exact = np.asarray(values, np.float64)
    votes = np.array([trace.votes(exact) for trace in traces], Vote)
    return np.ascontiguousarray(votes.reshape(len(traces), n_rows).T)


def embedding_columns(features: Sequence[Hashable]) -> dict[str, Embed]:
    """Each `Embed`, by the name of its column of vectors."""
    named: dict[str, Embed] = {}
    for embed in (each for each in features if isinstance(each, Embed)):
        repeats = sum(each.column == embed.column for each in named.values())
        named[f"{embed.column}{EMBEDDED}{repeats or ''}"] = embed
    return named


def _opinion_rules(
    traces: Sequence[RuleTrace], pairs: list[tuple[int, int]], counts: np.ndarray
) -> Positions:
    """Those that return a vector. If all are fixed scores for one of two classes, they tell of both."""
    are_fixed_scores = all(trace.scored and not trace.reached for trace in traces)
    if are_fixed_scores and counts.shape[1] == 2 and len({voted for _, voted in pairs}) == 1:
        return np.arange(len(traces))
    return np.flatnonzero([trace.probabilities is not None for trace in traces])


def _embedded(columns: pd.DataFrame) -> dict[Hashable, Hashable]:
    """For each column of vectors that an `Embed` made, the column with its text."""
    by_text = {str(name): name for name in columns}
    stems = {name: str(name).rpartition(EMBEDDED) for name in columns}
    return {name: by_text[stem] for name, (stem, found, _) in stems.items() if found and stem in by_text}


def as_matrix(L: Any) -> np.ndarray:
    if sparse.issparse(L):
        raise WarmError("A sparse matrix cannot tell class 0 from an abstention. Pass a dense one, with -1.")
    if hasattr(L, "to_pandas"):
        raise WarmError(
            "Frames are read from pandas, Polars, Arrow or Dask. Convert this one with `to_pandas()`."
        )
    try:
        L = np.asarray(L)
        L = L if L.dtype.kind in "biuf" else L.astype(float)
    except (TypeError, ValueError) as error:
        raise WarmError("Expected a DataFrame, or a matrix of votes with equally long rows.") from error
    if L.ndim != 2 or not L.shape[1]:
        raise WarmError(f"A vote matrix has the shape (rows, rules), but this one has {L.shape}.")
    return L


def _checked_votes(L: np.ndarray, cardinality: int, n_rules: int) -> Votes:
    if L.shape[1] != n_rules:
        raise WarmError(f"The vote matrix has {L.shape[1]} columns, but the model has {n_rules} rules.")
    check_limit("rows", len(L), MAX_ROWS, "Pass a Dask DataFrame instead.")
    check_limit("rules", L.shape[1], MAX_RULES, "Merge or drop some.")
    check_limit("votes", L.size, MAX_VOTES, "Pass a Dask DataFrame instead.")
    if L.size and (L.dtype.kind == "f" or L.min() < -1 or L.max() >= cardinality):
        wrong = ~((L >= -1) & (cardinality > L) & (np.floor(L) == L))
        if wrong.any():
            row, rule = np.unravel_index(wrong.argmax(), L.shape)
            found = f"Row {row}, column {rule} of the vote matrix holds {L[row, rule]}"
            if L[row, rule] >= cardinality:
                found = f"L_train has cardinality {np.nanmax(L) + 1:.0f}, {cardinality=} passed in. {found}"
            raise WarmError(
                f"{found}; a vote is -1 (abstain) or a class from 0 to {cardinality - 1}. "
                "For probabilities, write a rule with `label=` and pass the frame."
            )
    return np.array(L, dtype=Vote, order="C")
