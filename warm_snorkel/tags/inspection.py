"""What a model of tags says of itself, gathered from each tag's."""

import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.model.active.acquisition import random_rows
from warm_snorkel.model.active.classes import Described, as_ids
from warm_snorkel.model.data.answers import AUDITED
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.inspection.audit import AUDIT_STREAM, Audit, of_random_rows
from warm_snorkel.model.inspection.progress import Progress
from warm_snorkel.model.inspection.readable import Readable
from warm_snorkel.report import Inspectable, write_report
from warm_snorkel.tags.answers import joined_answers, split_answers
from warm_snorkel.tags.tag_model import TagModel
from warm_snorkel.utils.arrays import Positions
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.validation import checked_whole

EXPLAINED = ["rule", "vote", "share", "because"]


@synchronized
class InspectableTags(Inspectable):
    _described: Described
    _models: dict[str, TagModel]
    _audit: Audit | None = None

    @property
    def tags(self) -> list[str]:
        return list(self._described)

    def __getitem__(self, tag: str) -> TagModel:
        """One tag's binary model, to inspect. It is a copy, so whatever it is taught goes no further."""
        (at,) = as_ids([str(tag)], self.tags, "the brackets", noun="tag")
        return self._models[self.tags[at]]._fork()

    @property
    def answers(self) -> pd.Series:
        """The list of tags of each answered row, in the order taught."""
        if self._first._state is None:
            return pd.Series(name="label", dtype=object)
        return joined_answers(
            [each._fitted().answer_log.series(None) for each in self._models.values()], self.tags
        )

    def changes(self) -> pd.DataFrame:
        """Each tag's `changes()`, with the column `tag`."""
        return self._gathered(lambda _, model: model.changes())

    def explain(self, row: Hashable) -> pd.DataFrame:
        """The `explain(row)` of each tag on which a rule votes there, with the column `tag`."""
        at = self._fitted_pool().locate([row])

        def explained(_: str, model: TagModel) -> pd.DataFrame:
            estimate = model._estimate()
            votes = estimate.learner.pool.take(at).votes_at(estimate.refinement.values)
            return model.explain(row) if (votes >= 0).any() else pd.DataFrame(columns=EXPLAINED)

        return self._gathered(explained)

    def rule_summary(self) -> pd.DataFrame:
        """Each tag's `rule_summary()`, with the column `tag`."""
        return self._gathered(lambda _, model: model.rule_summary())

    def findings(self, names: Mapping[Any, str] | None = None) -> pd.DataFrame:
        """Each tag's `findings()`, with the column `tag`."""
        return self._gathered(lambda tag, model: model.findings([f"not {tag}", tag], names))

    def progress(self) -> Progress:
        """`expected_gain` is summed over the tags: the errors in a row that ten answers mend."""
        each = [model.progress() for model in self._models.values()]
        return Progress(
            each[0].answers, sum(own.expected_gain for own in each), all(own.settled for own in each)
        )

    def answers_to_recheck(self, n: int = 5) -> pd.DataFrame:
        """Disputes, then the answers with the least believable `tag`: `answer, tag, probability`."""
        answers = self.answers
        chances = pd.DataFrame(
            {tag: own.surprises()["probability"].reindex(answers.index) for tag, own in self._models.items()}
        )
        table = pd.DataFrame(
            {"answer": answers, "tag": chances.idxmin(axis=1), "probability": chances.min(axis=1)}
        )
        order = np.lexsort((table["probability"], ~table.index.isin(self.disputes().index)))
        return table.iloc[order[: checked_whole("n", n, least=0)]]

    def annotators(self) -> pd.DataFrame:
        """As for one tag, with each figure's mean over the tags."""
        tables = pd.concat(model.annotators() for model in self._models.values())
        return tables.groupby("annotator", sort=False, as_index=False).mean().astype({"answers": int})

    def disagreements(self) -> pd.DataFrame:
        """For each two experts with rows in common: `annotator, other, shared, disagreed` on any tag."""
        given = zip(*(model._fitted().answer_log.given() for model in self._models.values()), strict=True)
        said = [{name: tuple(own[name] for own in row) for name in row[0]} for row in given]
        pairs = self._first.disagreements()
        differ = [
            sum(row[a] != row[b] for row in said if a in row and b in row)
            for a, b in zip(pairs["annotator"], pairs["other"], strict=True)
        ]
        return pairs.assign(disagreed=differ).sort_values("disagreed", ascending=False, kind="stable")

    def disputes(self) -> pd.DataFrame:
        """Each row in dispute, least sure first, with the `tag` that is least sure and its `disputes()`."""
        table = pd.concat(model.disputes().assign(tag=tag) for tag, model in self._models.items())
        table = table.sort_values("probability", kind="stable")
        return table[~table.index.duplicated()]

    def audit_sample(self, n: int = 50) -> list[Hashable]:
        """Open rows for `audit`, drawn at random. A longer sample starts with the shorter one."""
        pool, closed = self._fitted_pool(), self._first._fitted().answer_log.closed
        if not (n := min(checked_whole("n", n, least=1), pool.n_rows - len(closed))):
            return []
        return self._offer(random_rows(pool, self._first.seed + AUDIT_STREAM, closed, n), AUDITED)

    def audit(self, answers: Mapping[Any, Any] | pd.Series) -> Audit:
        """Its `accuracy` is the share of rows with every tag right. `by_class` has a line for each tag."""
        audits = [self._models[tag].audit(own) for tag, own in split_answers(answers, self.tags).items()]
        rows = self._first.rows(audits[0].answers.index.tolist())
        given = np.column_stack([each.answers for each in audits])
        audit = of_random_rows((self.predict(rows) == given).all(axis=1))  # type: ignore[attr-defined]
        audit.by_class = pd.DataFrame(
            [each.by_class.loc[1] for each in audits], pd.Index(self.tags, name="tag")
        )
        audit.answers = joined_answers([each.answers for each in audits], self.tags)
        audit.taught = audits[0].taught
        self._audit = audit
        return audit

    @property
    def last_audit(self) -> Audit | None:
        """The latest result of `audit` on these rows and rules, which the report shows."""
        return self._audit if self._first.last_audit else None

    def report(self, path: str | os.PathLike[str], **about: Any) -> None:
        """Write one HTML page: a line for each tag, then its rules. The keywords are `write_report`'s."""
        write_report(self, path, **about)

    @property
    def _first(self) -> TagModel:
        return next(iter(self._models.values()))

    def _fitted_pool(self) -> Pool:
        """The first tag's, which has the rows of all."""
        return self._first._fitted_pool()

    def _offer(self, positions: Positions, origin: str) -> list[Hashable]:
        rows = self._first._offer(positions, origin)
        for model in self._models.values():
            model._offered.update(dict.fromkeys(rows, origin))
        return rows

    def _gathered(self, table_of: Callable[[str, TagModel], pd.DataFrame]) -> pd.DataFrame:
        tables = {tag: table_of(tag, model) for tag, model in self._models.items()}
        filled = {tag: table for tag, table in tables.items() if len(table)} or tables
        return Readable(pd.concat(filled, names=["tag", None]).reset_index("tag").reset_index(drop=True))
