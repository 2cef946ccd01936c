"""Whether new rows look like the pool.

A profile counts simple events on a sample: a rule's vote, a number above one of a few quantiles, a word in
one of a few hash buckets. A change counts if it is large, and Fisher's exact test rules out chance.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.stats import hypergeom

from warm_snorkel.model.data.encoding import Traced
from warm_snorkel.model.data.features.coders import as_numbers, as_strings
from warm_snorkel.model.data.features.words import hashed_words
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.rules.graph.concat import confined
from warm_snorkel.utils.arrays import Floats, count_votes
from warm_snorkel.utils.hashing import systematic_sample
from warm_snorkel.utils.serialization import saved_as

PROFILE_ROWS = 4_000
QUANTILES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
WORD_BUCKETS = 256
MAX_DIMENSIONS = 256  # of a vector
FALSE_ALARMS = 1e-3  # for a whole frame
LARGE_CHANGE = 0.15  # of an event's share of the rows
LARGE_RATIO, SMALL_CHANGE = 3, 0.03  # a rare event may change by less, if it is that many times as frequent

Key = tuple[Any, ...]  # the kind, and then the rule, the rule and parameter index, or the column
Counts = dict[Key, np.ndarray]  # (2, events): on how many rows each happened, and on how many it could have

_MESSAGES = {
    "votes": "Rule {name!r} votes {event} on {shares}.",
    "missing": "Rule {name!r} reads a missing value on {shares}.",
    "compared": "{name} is above {edge} on {shares}.",
    "feature": "The feature {name!r} is above {edge} on {shares}.",
    "vector": "The vectors of {name!r} lie elsewhere: one of their numbers is high on {shares}.",
    "words": "The feature {name!r} holds other words or categories: some occur on {shares}.",
    "missing feature": "The feature {name!r} is missing on {shares}.",
}
_profiles: "WeakKeyDictionary[Pool, Profile]" = WeakKeyDictionary()


@saved_as("Profile")
@dataclass(frozen=True)
class Profile:
    cardinality: int
    edges: dict[Key, Floats]
    quantities: dict[Key, str]  # what a threshold is compared with
    counts: Counts
    any_script: bool = False  # earlier files counted only the words that spaces set apart

    @classmethod
    def of(cls, pool: Pool) -> "Profile":
        if pool not in _profiles:
            some = systematic_sample(len(pool.sample_positions), PROFILE_ROWS)
            _profiles[pool] = cls._learn(
                pool.traced_at(pool.sample_positions[some]), pool.encoder.cardinality
            )
        return _profiles[pool]

    @classmethod
    def _learn(cls, traced: Traced, cardinality: int) -> Self:
        edges, quantities = {}, {}
        for key, name, numbers in _numbers(traced):
            if len(known := numbers[np.isfinite(numbers).all(axis=1)]):
                edges[key] = np.quantile(known, 0.5 if key[0] == "vector" else QUANTILES, axis=0).ravel()
                quantities[key] = name
        profile = cls(cardinality, edges, quantities, {}, any_script=True)
        return replace(profile, counts=profile.count(traced))

    def count(self, traced: Traced) -> Counts:
        n, counts = len(traced.votes), {}

        def add(key: Key, happened: Any, could: int = n) -> None:
            counts[key] = np.array(np.broadcast_arrays(np.ravel(happened), could), np.int64)

        for rule, votes in enumerate(count_votes(traced.votes, self.cardinality)):
            add(("votes", rule), votes)
        for rule, trace in enumerate(traced.traces or ()):
            add(("missing", rule), 0 if trace.missing is None else trace.missing.sum())
        numeric = set()
        for key, _, numbers in _numbers(traced):
            numeric.add(key[1:])
            if key in self.edges and numbers.shape[1] in (1, len(self.edges[key])):
                known = numbers[~np.isnan(numbers).any(axis=1)]
                add(key, (known > self.edges[key]).sum(axis=0), len(known))
        for name, column in traced.columns.items():
            add(("missing feature", str(name)), column.isna().sum())
            if n and (str(name),) not in numeric:
                words = hashed_words(as_strings(column), WORD_BUCKETS, any_script=self.any_script, shortest=1)
                add(("words", str(name)), words.sum(axis=0))
        return counts

    def changes(self, partitions: list[Counts], rules: list[str]) -> pd.DataFrame:
        """`name, kind, message` for each rule or column that differs, the largest change first."""
        n_events, found = sum(each.shape[1] for each in self.counts.values()), []
        for key, (old, old_rows) in self.counts.items():
            new, new_rows = sum(
                (each[key] for each in partitions if key in each), np.zeros((2, len(old)), int)
            )
            if not (new_rows[0] and old_rows[0]):
                continue
            now, before = new / new_rows, old / old_rows
            change, rarest = abs(now - before), np.min([now, before, 1 - now, 1 - before], axis=0)
            is_rare = (change >= SMALL_CHANGE) & (change >= (LARGE_RATIO - 1) * rarest)
            if not len(large := np.flatnonzero((change >= LARGE_CHANGE) | is_rare)):
                continue
            draw = old_rows[0] + new_rows[0], (old + new)[large], new_rows[0]
            chance = 2 * np.minimum(hypergeom.cdf(new[large], *draw), hypergeom.sf(new[large] - 1, *draw))
            if len(sure := large[chance < FALSE_ALARMS / n_events]):
                event = sure[change[sure].argmax()]
                name = rules[key[1]] if key[0] in ("votes", "missing") else self.quantities.get(key, key[1])
                edge = f"{self.edges[key][event]:.4g}" if key in self.edges else ""
                shares = f"{now[event]:.0%} of these rows, and on {before[event]:.0%} of the pool"
                message = _MESSAGES[key[0]].format(name=name, event=event, edge=edge, shares=shares)
                found.append(
                    (name, "rule" if key[0] in ("votes", "missing") else "column", message, change[event])
                )
        table = pd.DataFrame(
            sorted(found, key=lambda each: -each[3]), columns=["name", "kind", "message", "by"]
        )
        return table.drop(columns="by").drop_duplicates(["name", "kind"], ignore_index=True)


def _numbers(traced: Traced) -> Iterator[tuple[Key, str, Floats]]:
    """Each numeric quantity that the model sees, with its name, as (n, dimensions)."""
    for rule, trace in enumerate(traced.traces or ()):
        compared: dict[Hashable, tuple[str, Floats]] = {}
        for cut in (each.cut for each in confined(trace).comparisons if each.cut):
            name, others = compared.get(cut.param_index, (cut.quantity, cut.critical))
            compared[cut.param_index] = name, np.fmax(others, cut.critical)
        for param_index, (name, values) in compared.items():
            yield ("compared", rule, param_index), name, values[:, None]
    for label, column in traced.columns.items():
        if (numbers := as_numbers(column)) is not None:
            kind = "vector" if numbers.ndim == 2 else "feature"
            yield (kind, str(label)), str(label), np.atleast_2d(numbers.T).T[:, :MAX_DIMENSIONS]
