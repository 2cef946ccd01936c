"""The calls that show a model's work."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from warm_snorkel.model.active.interfaces import Estimate, Refinement
from warm_snorkel.model.base import ActiveLabelModel
from warm_snorkel.model.checkpoint import Record
from warm_snorkel.model.data.answers import AUDITED, AnswerArrays
from warm_snorkel.model.inspection import changes, explanations, summary, surprises
from warm_snorkel.model.inspection.audit import Audit, draw_audit, grade
from warm_snorkel.model.inspection.findings import Findings
from warm_snorkel.model.inspection.names import class_names, named_rules
from warm_snorkel.model.inspection.progress import Progress, progress
from warm_snorkel.model.inspection.readable import Readable
from warm_snorkel.model.resume.answer_log import parse_answers
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.frames import as_pandas
from warm_snorkel.utils.validation import checked_whole


@synchronized
class InspectableModel(ActiveLabelModel):
    """An `ActiveLabelModel` that refines its rules, and can say what changed and why."""

    _last_audit: tuple[int, Audit] | None = None  # with the checksum of the pool that it measured

    def changes(self) -> pd.DataFrame:
        """One row for each parameter: `rule, parameter, before, after, interval, votes_changed`.

        `interval` is a (low, high) pair that holds the best value with a probability of 90%.
        """
        return changes.changes(self._reader, self._refinement(), self._fitted().result.votes_changed)

    def changed_votes(self, n: int = 3) -> pd.DataFrame:
        """For each rule, up to `n` random rows whose vote refining changed: `rule, row, before, after`."""
        return changes.changed_votes(self._reader, self._estimate(), checked_whole("n", n, least=0))

    def explain(self, row: Hashable, df: Any = None) -> pd.DataFrame:
        """Each rule's part in one prediction: `rule, vote, share, because`.

        The shares sum to the log-odds of the likeliest class against the runner-up. With `df`, `row` is a
        label in that frame, or a position in that vote matrix.
        """
        state, df = self._fitted(), as_pandas(df)
        result = state.result
        if df is None:
            pool = self._fitted_pool()
            rows = pool.take(pool.locate([row]))
        else:
            self._predictor_for(df)
            rows = state.encoder.encode(self._traced(explanations.one_row(df, row), state.encoder))
        return Readable(explanations.explain(self._reader, result.predictor, result.refinement.values, rows))

    def feature_share(self) -> float:
        """The features' part, from 0 to 1, in the log-odds of a typical row. The rest is the rules'."""
        return explanations.feature_share(self._estimate())

    def rule_summary(self) -> pd.DataFrame:
        """One row for each rule: how often it votes and how often it is right, as refined and as written."""
        return Readable(summary.rule_summary(self._names(), self._estimate(), self._taught()))

    def findings(
        self, classes: Sequence[str] | None = None, names: Mapping[Any, str] | None = None
    ) -> pd.DataFrame:
        """What looks wrong with the rules, as written or as refined, gravest first: `rule, kind, message`.

        For the messages, `classes` replaces the model's names, and `names` gives columns in plain words.
        """
        spelt = class_names(self.classes if classes is None else classes, self.cardinality)
        return Readable(Findings(self._reader, self._estimate(), self._taught(), spelt, names or {}).table())

    def compared_values(self, rule: str, parameter: str) -> pd.Series | None:
        """What a threshold is compared with, on a sample and the answered rows; else None."""
        return changes.compared_values(self._reader, self._estimate(), self._taught(), rule, parameter)

    def threshold_paths(self, points: int | None = None) -> pd.DataFrame:
        """`answers, rule, parameter, value`, from refits on the first so many answers.

        By default there are 20 refits, and fewer for a model with many parameters or classes.
        """
        return changes.threshold_paths(self._reader, self._estimate(), self._taught(), points)

    def surprises(self) -> pd.DataFrame:
        """The answered rows, least believable first: `answer, predicted, probability` when left out.

        `doubtful` marks answers that the other evidence contradicts. Where `checkable` is False, that
        evidence is too weak to show a slip.
        """
        return surprises.surprises(self._estimate(), self._fitted().answer_log)

    def answers_to_recheck(self, n: int = 5) -> pd.DataFrame:
        """The `n` answers most worth asking again: `answer, probability, influence`.

        `influence` is the share of the labels that lean on the answer.
        """
        n = checked_whole("n", n, least=0)
        return surprises.answers_to_recheck(self._estimate(), self._fitted().answer_log, n)

    def progress(self) -> Progress:
        """Whether more answers are still likely to help. It needs no gold labels."""
        return progress(self._estimate(), self._fitted().answer_log)

    def audit_sample(self, n: int = 50) -> list[Hashable]:
        """Open rows for `audit`, drawn at random within each predicted class.

        A longer sample starts with the shorter one.
        """
        estimate = self._estimate()
        positions = draw_audit(estimate, self._fitted().answer_log, checked_whole("n", n, least=1))
        return self._offer(positions, AUDITED)

    def audit(self, answers: Mapping[Any, int | str] | pd.Series) -> Audit:
        """Estimate accuracy, precision and recall on the unanswered rows, from answers to `audit_sample`.

        It teaches nothing.
        """
        estimate = self._estimate()
        audit = grade(
            estimate, self._fitted().answer_log, parse_answers(estimate.learner.pool, answers, self._classes)
        )
        self._last_audit = self._pool_checksum(), audit
        return audit

    @property
    def last_audit(self) -> Audit | None:
        """The latest result of `audit` on these rows and rules, which the report shows."""
        if self._last_audit is None or self._state is None or self._state.fingerprints is not None:
            return None
        checksum, audit = self._last_audit
        return audit if checksum == self._pool_checksum() else None

    def _successor(self) -> Self:
        model = super()._successor()
        model._last_audit = None  # it was of other labels, and names rows
        return model

    def _refinement(self) -> Refinement:
        """With intervals even before any answer."""
        state = self._fitted()
        if isinstance(state.result, Estimate) and not state.answer_log.classes:
            return changes.before_any_answer(state.result, state.answer_log.answers)
        return state.result.refinement

    def _record(self) -> Record:
        record = super()._record()
        return replace(record, summary=replace(record.summary, refinement=self._refinement()))

    def _pool_checksum(self) -> int:
        return int(self._fitted_pool().sample.row_hashes.content.sum())

    def _names(self) -> dict[int, str]:
        return named_rules(self._reader, len(self._fitted_pool().counts))

    def _taught(self) -> AnswerArrays:
        return self._fitted().answer_log.answers
