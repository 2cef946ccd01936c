"""Interactive Weak Supervision (Boecking et al. 2021). `docs/methods.md` lists our departures."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.methods.discovery.base import RuleDiscovery, SampledPool
from warm_snorkel.methods.discovery.iws_candidates import CandidateFamily, class_of, with_class
from warm_snorkel.methods.discovery.iws_ensemble import usefulness
from warm_snorkel.proposals.candidate import Candidate
from warm_snorkel.rules.lf.votes import ABSTAIN
from warm_snorkel.utils.arrays import Floats, Mask
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.hashing import scatter
from warm_snorkel.utils.serialization import read_model, saved_as, write_model
from warm_snorkel.utils.validation import checked_number, checked_whole

VARIANTS = ("as", "lse-a", "lse-ac")
STRADDLE = 1.96
RANDOM_QUESTIONS = 4  # at the start, unless a rule is known to be useful


class Verdict(NamedTuple):
    is_useful: bool
    weight: float  # 1 if sure, 0.5 if likely, 0 for a skip


@saved_as("Verdicts")
@dataclass(frozen=True)
class SavedVerdicts:
    """What a file holds."""

    cardinality: int
    verdicts: dict[Candidate, tuple[bool, float]]


@synchronized
class IWS(RuleDiscovery):
    """Asks an expert to judge candidate rules, not rows, and learns which of the others they would approve.

    Candidates are keywords in text, thresholds on numbers, and categories.

    Parameters
    ----------
    cardinality, seed
        As in `WARMLabelModel`.
    lfs
        The rules that you already have, if any. They count as approved, which starts the search well.
    features
        The columns that new rules may read.
    variant
        "as" asks about the likeliest rules, and suggests only approved ones. "lse-a" asks where the level
        is in doubt, and adds every rule expected to reach it. "lse-ac" adds the best `extra` of those.
    level
        The expected usefulness that a rule needs, if it was not judged.
    extra
        For "lse-ac", the largest number of unjudged rules.

    Examples
    --------
    >>> df = pd.DataFrame({"text": ["win a prize", "a prize for you", "lunch at noon", "out to lunch"] * 9})
    >>> iws = IWS(features=["text"], variant="as")
    >>> iws.fit(df)
    >>> while rules := iws.query(4):
    ...     iws.teach({rule: str(rule) == "text has 'prize' -> 1" for rule in rules})
    >>> [lf.name for lf in iws.suggest()]
    ['text_has_prize']
    """

    def __init__(
        self,
        cardinality: int = 2,
        *,
        lfs: Sequence[LabelingFunction] | None = None,
        features: Iterable[Hashable] | None = None,
        variant: str = "lse-ac",
        level: float = 0.6,
        extra: int = 100,
        seed: int = 0,
    ) -> None:
        super().__init__(cardinality, lfs, features, seed)
        if not isinstance(variant, str) or variant.lower() not in VARIANTS:
            raise WarmError(f"The variant {variant!r} is unknown. Use one of: {', '.join(VARIANTS)}.")
        self.variant: str = variant.lower()
        self.level: float = checked_number("level", level, 1 / cardinality, 1)
        self.extra: int = checked_whole("extra", extra, least=0)
        self._verdicts: dict[Candidate, Verdict] = {}
        self._latest: UsefulnessEstimate | None = None

    def fit(self, df: Any) -> None:
        """List the candidates for a pool. Verdicts are kept, since they are about rules and not rows."""
        data = self._read(df)
        self._latest = UsefulnessEstimate(data, CandidateFamily(data), self._verdicts, self.seed)
        self._data = data

    def query(self, n: int = 1) -> list[Candidate]:
        """The best `n` candidates to judge, best first. Print one to read it; `votes(df)` shows its rows."""
        n, estimate = checked_whole("n", n, least=0), self._estimate()
        scores = scatter(np.arange(len(estimate.is_open)), self.seed)
        if estimate.moments is not None:
            mean, deviation = estimate.moments
            scores = mean if self.variant == "as" else STRADDLE * deviation - abs(mean - self.level)
        return estimate.ranked(scores, estimate.is_open, n, distinct=False)

    def teach(self, answers: Mapping[Candidate, bool] | pd.Series, *, sure: bool = True) -> None:
        """Learn whether each candidate is useful, that is, mostly right. Unsure verdicts count half."""
        if not isinstance(answers, Mapping | pd.Series):
            raise WarmError(
                f"Answers are a mapping of candidate to True or False, not a {type(answers).__name__}."
            )
        new = {}
        for candidate, answer in answers.items():
            if not (isinstance(answer, Real | np.bool_) and answer in (0, 1)):
                raise WarmError(
                    f"The verdict on {candidate} is {answer!r}. Give True or False, or use `skip`."
                )
            new[self._checked(candidate)] = Verdict(bool(answer), 1.0 if sure else 0.5)
        self._keep(self._verdicts | new)

    def skip(self, candidates: Candidate | Iterable[Candidate]) -> None:
        """Never ask about these, nor suggest them. One that has a verdict keeps it."""
        new = [each for each in self._listed(candidates) if each not in self._verdicts]
        self._keep(self._verdicts | dict.fromkeys(new, Verdict(False, 0.0)))

    def forget(self, candidates: Candidate | Iterable[Candidate]) -> None:
        """Withdraw the verdicts or skips of these."""
        gone = set(self._listed(candidates))
        self._keep({each: verdict for each, verdict in self._verdicts.items() if each not in gone})

    @property
    def answers(self) -> pd.Series:
        """The verdicts in the order taught, by candidate."""
        judged = {each: verdict.is_useful for each, verdict in self._verdicts.items() if verdict.weight}
        return pd.Series(list(judged.values()), pd.Index(list(judged), dtype=object), bool, name="useful")

    @property
    def approved(self) -> list[Candidate]:
        """The candidates judged useful that are not among the given rules yet, the widest first."""
        return list(self._estimate().approved)

    def candidates(self) -> pd.DataFrame:
        """By candidate: `coverage`, and the `mean` and `deviation` of its usefulness, if known yet."""
        estimate = self._estimate()
        mean, deviation = estimate.moments or (np.nan, np.nan)
        table = {"coverage": estimate.family.coverage, "mean": mean, "deviation": deviation}
        return pd.DataFrame(table, pd.Index(estimate.family.candidates, dtype=object))

    def save(self, destination: str | os.PathLike[str]) -> None:
        """Write the verdicts and skips to one JSON file, replacing it atomically."""
        write_model(destination, SavedVerdicts(self.cardinality, dict(self._verdicts)))

    def load(self, source: str | os.PathLike[str]) -> None:
        """Take the saved verdicts in place of the present ones, before or after `fit`."""
        saved = read_model(source)
        if not isinstance(saved, SavedVerdicts) or saved.cardinality != self.cardinality:
            raise WarmError(f"{source} does not hold verdicts on rules for {self.cardinality} classes.")
        self._keep({each: Verdict(*verdict) for each, verdict in saved.verdicts.items()})

    def _found(self) -> dict[Candidate, str]:
        estimate, k = self._estimate(), self.cardinality
        found = dict.fromkeys(estimate.approved, "Judged useful.")
        if self.variant == "as" or estimate.moments is None:
            return found
        family, mean = estimate.family, estimate.moments[0]
        # The same rows cannot mostly be of two classes.
        is_likeliest = np.eye(k, dtype=bool)[mean.reshape(-1, k).argmax(axis=1)].ravel()
        eligible = estimate.is_open & is_likeliest & (mean >= self.level)
        worth = (k * mean - 1) / (k - 1) * family.coverage
        scores, most = (mean, len(mean)) if self.variant == "lse-a" else (worth, self.extra)
        for each in estimate.ranked(scores, eligible, most, distinct=True):
            found[each] = f"Not judged; {mean[family.place[each]]:.0%} likely to be useful."
        return found

    def _estimate(self) -> "UsefulnessEstimate":
        self._fitted()
        return cast(UsefulnessEstimate, self._latest)

    def _keep(self, verdicts: dict[Candidate, Verdict]) -> None:
        if self._latest is not None and verdicts != self._verdicts:
            self._latest = UsefulnessEstimate(self._fitted(), self._latest.family, verdicts, self.seed)
        self._verdicts = verdicts

    def _listed(self, candidates: Any) -> list[Candidate]:
        return [*map(self._checked, candidates if pd.api.types.is_list_like(candidates) else [candidates])]

    def _checked(self, candidate: Any) -> Candidate:
        if not (
            isinstance(candidate, Candidate)
            and min(candidate.then, candidate.otherwise) == ABSTAIN
            and class_of(candidate) in range(self.cardinality)
            and (candidate.column in self.features or candidate in self._verdicts)
        ):
            raise WarmError(
                f"{candidate!r} is not a candidate. IWS takes verdicts on the rules that `query` gives."
            )
        return candidate


class UsefulnessEstimate:
    """What follows from one set of verdicts, in whatever order they came."""

    def __init__(
        self, data: SampledPool, family: CandidateFamily, verdicts: dict[Candidate, Verdict], seed: int
    ) -> None:
        self.family, self.sample, self.seed = family, data.sample, seed
        columns = data.pool.encoder.features.columns
        in_order = sorted(verdicts, key=repr)
        self.verdicts = {each: verdicts[each] for each in in_order if each.column in columns}
        self.is_open = ~family.is_given
        for candidate, verdict in self.verdicts.items():
            # If the rows are mostly of one class, there is no need to ask about the others.
            classes = range(family.cardinality) if verdict.is_useful else [class_of(candidate)]
            for closed in (with_class(candidate, each) for each in classes):
                if closed in family.place:
                    self.is_open[family.place[closed]] = False

    @cached_property
    def approved(self) -> list[Candidate]:
        """The widest first, without those that the user already has or that never vote."""
        family = self.family
        coverage = {
            each: np.mean(each.votes(self.sample) != ABSTAIN)
            for each, verdict in self.verdicts.items()
            if verdict.is_useful and not (each in family.place and family.is_given[family.place[each]])
        }
        return sorted((each for each in coverage if coverage[each]), key=lambda each: -coverage[each])

    @cached_property
    def moments(self) -> tuple[Floats, Floats] | None:
        """The ensemble's mean and deviation for each candidate; None while too little is known."""
        k, (embedded, given_classes) = self.family.cardinality, self.family.given
        blocks, classes = [embedded], given_classes.tolist()
        verdicts = [Verdict(True, 1.0)] * len(classes)
        for candidate, verdict in self.verdicts.items():
            if verdict.weight:
                blocks.append(self._embedded(candidate))
                classes.append(class_of(candidate))
                verdicts.append(verdict)
        is_useful, weights = np.array(verdicts).reshape(-1, 2).T
        if not is_useful.any() and len(verdicts) < RANDOM_QUESTIONS:
            return None
        # A useful rule's rows, given to any other class, make a useless one.
        is_own = np.eye(k)[classes]
        shares = (weights[:, None] * (is_own + (1 - is_own) * is_useful[:, None] / (k - 1))).ravel()
        known, targets = shares > 0, (is_own * is_useful[:, None]).ravel()
        judged = np.vstack(blocks)[known]
        return usefulness(judged, targets[known], shares[known], self.family.embeddings, self.seed)

    def ranked(self, scores: Floats, eligible: Mask, n: int, *, distinct: bool) -> list[Candidate]:
        """The best `n`. A rule that only shifts another's threshold goes last or, if `distinct`, out."""
        taken = {_shape(each) for each in self.approved} if distinct else set()
        firsts: list[Candidate] = []
        others: list[Candidate] = []
        for place in np.flatnonzero(eligible)[np.argsort(-scores[eligible], kind="stable")]:
            if len(firsts) == n:
                break
            candidate = self.family.candidates[place]
            shape = _shape(candidate)
            (others if shape in taken else firsts).append(candidate)
            taken.add(shape)
        return firsts if distinct else [*firsts, *others][:n]

    def _embedded(self, candidate: Candidate) -> Floats:
        family = self.family
        if (first := family.place.get(with_class(candidate, 0))) is not None:
            return family.embeddings[first : first + family.cardinality]
        return family.embed(candidate.votes(self.sample)[None])


def _shape(candidate: Candidate) -> Hashable:
    is_threshold = candidate.kind == "threshold"
    return (candidate.column, candidate.then, candidate.otherwise) if is_threshold else candidate
