"""What the two ways of finding new rules have in common: their input, and the forms of their output."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import NotFittedError, WarmError
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.proposals.candidate import Candidate
from warm_snorkel.proposals.codegen import Writer, module_source
from warm_snorkel.proposals.vocabulary import Vocabulary
from warm_snorkel.rules import SoftLabelingFunction
from warm_snorkel.rules.lf.parameter_set import checked_rules
from warm_snorkel.rules.lf.votes import ABSTAIN
from warm_snorkel.utils.arrays import Votes
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.frames import as_pandas, is_frame
from warm_snorkel.utils.hashing import systematic_sample
from warm_snorkel.utils.validation import checked_cardinality, checked_features, checked_whole, column_of

MAX_CELLS = 1_000_000  # rows times columns of the sample
MIN_SAMPLED = 2_000


@dataclass(frozen=True)
class SampledPool:
    """A pool, and the sample of it that stands for the unlabelled rows."""

    pool: Pool
    sample: pd.DataFrame
    votes: Votes  # of the user's own rules, on the sample
    vocabulary: Vocabulary


@synchronized
class RuleDiscovery(ABC):
    def __init__(
        self,
        cardinality: int,
        lfs: Sequence[LabelingFunction] | None,
        features: Iterable[Hashable] | None,
        seed: int,
    ) -> None:
        self.cardinality = checked_cardinality(cardinality)
        # A rule reads a column's words, never its embedding.
        columns = map(column_of, checked_features(features))
        self.features = checked_features(columns)
        if not self.features:
            name = type(self).__name__
            raise WarmError(f"{name} needs features: name the columns that new rules may read.")
        self.seed = checked_whole("seed", seed, least=0)
        self._given = [] if lfs is None else checked_rules(lfs)
        # A pool needs at least one rule.
        reader = Reader.of(self._given or [SoftLabelingFunction("silent", _abstain)])
        self._reader = replace(reader, progress_bar=False)
        self._data: SampledPool | None = None

    @abstractmethod
    def _found(self) -> dict[Candidate, str]:
        """The new rules, best first, each with the reason to believe it: our words, never the data's."""

    def suggest(self, n: int | None = None) -> list[SoftLabelingFunction]:
        """The new rules, best first; at most `n`. Their names differ from those in the given `lfs`."""
        return [candidate.lf(name) for name, candidate, _ in self._suggestions(n)]

    @property
    def lfs(self) -> list[LabelingFunction]:
        """The given rules, then the new ones: what to pass to `WARMLabelModel`."""
        return [*self._given, *self.suggest()]

    def source(self, n: int | None = None, *, classes: Sequence[str] | None = None) -> str:
        """The rules of `suggest` as Python, to paste at the end of the file that defines the given `lfs`."""
        if classes is not None and len(classes) != self.cardinality:
            raise WarmError(f"classes has {len(classes)} names, but there are {self.cardinality} classes.")
        sample, writer, functions = self._fitted().sample, Writer.beside(self._given, classes), {}
        for name, candidate, reason in self._suggestions(n):
            coverage = np.mean(candidate.votes(sample) != ABSTAIN)
            note = f"Votes on {coverage:.1%} of the rows. {reason}"
            functions[name] = f"# {note}\n{writer.function(name, candidate.branches)}"
        return module_source(writer.opening(), functions, extends=bool(self._given))

    def _suggestions(self, n: int | None) -> list[tuple[str, Candidate, str]]:
        """`_found`, each rule after a name that is free."""
        n, writer = None if n is None else checked_whole("n", n, least=0), Writer.beside(self._given, None)
        return [(writer.name(each.name), each, why) for each, why in islice(self._found().items(), n)]

    def _read(self, df: Any) -> SampledPool:
        df = as_pandas(df)
        if not is_frame(df):
            raise WarmError(f"New rules read columns, so pass the frame, not a {type(df).__name__}.")
        pool = self._reader.pool(df, self.features, self.cardinality)
        some = systematic_sample(len(pool.sample), max(MAX_CELLS // len(self.features), MIN_SAMPLED))
        sample = pool.source(pool.sample_positions[some])
        vocabulary = Vocabulary.learn(sample, pool.encoder.features)
        return SampledPool(pool, sample, pool.sample.votes[some], vocabulary)

    def _fitted(self) -> SampledPool:
        if self._data is None:
            raise NotFittedError(f"{type(self).__name__} has no rows yet. Call `fit(df)` first.")
        return self._data


def _abstain(x: Any) -> int:
    return ABSTAIN
