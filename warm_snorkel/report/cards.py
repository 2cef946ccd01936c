"""All that the page says about each rule."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup

from warm_snorkel.errors import WarmError
from warm_snorkel.model.inspection.calls import InspectableModel
from warm_snorkel.report import formatting, plots, rule_code
from warm_snorkel.report.sentences import Wording, keyword_list
from warm_snorkel.rules.frames.cells import Table
from warm_snorkel.rules.tracing.body import Body
from warm_snorkel.utils.names import shortened
from warm_snorkel.utils.validation import column_of

MAX_PLOTS_IN_A_RULE = 8
PATH_POINTS, PATH_POINTS_IF_LARGE = 5, 3  # each but the first and the last costs a refit
LARGE = 200  # parameters times classes
QUOTES_IN_A_RULE = MAX_SUGGESTED = 3
MIN_MENDED = 0.005  # of the rows, for a suggestion to be worth the reader's time
MAX_QUOTE_LENGTH = 240
MIN_TEXT_LENGTH = 16  # a column whose cells are all shorter, and single words, holds categories


class ThresholdPanel(NamedTuple):
    """A row of `changes()` with its plots."""

    change: Any
    quantity: Markup | None  # what it is compared with
    histogram: plots.Histogram | None
    path: plots.ThresholdPath | None


class ChangedVote(NamedTuple):
    row: Hashable
    text: str
    before: int
    after: int


class RuleCard(NamedTuple):
    """A row of `rule_summary()` with all that is said about it."""

    summary: Any
    anchor: str
    sentence: Markup
    description: str  # the first paragraph of its docstring
    source: str
    findings: list[Any]
    thresholds: list[ThresholdPanel]
    not_shown: int
    changed_votes: list[ChangedVote]


class RuleCards:
    """Builds the cards. `names` renames columns; without `quotes`, no row's text is shown."""

    def __init__(
        self, model: InspectableModel, classes: Sequence[str], names: Mapping[str, str], quotes: bool
    ) -> None:
        self._model, self._classes, self._names, self._quotes = model, classes, names, quotes
        self.lfs = {lf.name: lf for lf in model.lfs or ()}
        self.changes, self._answers = model.changes(), model.answers
        self._answers.attrs.clear()  # pandas would copy the rows' fingerprints at every step
        # Sentences are checked on the pool's sample. A pool of bare votes has no cells and no traces.
        estimate, named = model._estimate(), model._names()
        pool, self._refined = estimate.learner.pool, estimate.refinement.values
        votes = pool.sample.votes_at(self._refined)
        self._votes = {name: votes[:, rule] for rule, name in named.items()}
        self._traces = {named[rule]: trace for rule, trace in enumerate(pool.sample.traces or ())}
        self._rows = pool.source(pool.sample_positions) if not pool.is_matrix else pd.DataFrame()
        self.columns = list(pool.data.columns)
        self._table = Table(self._rows, 1)

    def by_attention(self, findings: pd.DataFrame) -> list[RuleCard]:
        """The rules with the gravest findings first, then those whose votes changed most."""
        summary = self._model.rule_summary()
        found, changes, changed_votes = _by_rule(findings), _by_rule(self.changes), self._changed_votes()
        cards = []
        records: list[Any] = list(summary.itertuples())
        for number, record in enumerate(records, 1):
            lf, own = self.lfs.get(record.rule), changes[record.rule]
            plotted = own[:MAX_PLOTS_IN_A_RULE]
            wording = Wording(self._classes, self._names, self._reads(record.rule), own)
            card = RuleCard(
                summary=record,
                anchor=f"rule-{number}",
                sentence=self._sentence(wording, lf) if lf else Markup(),
                description=rule_code.description(lf) if lf else "",
                source=rule_code.source(lf) if lf else "",
                findings=found[record.rule],
                thresholds=[self._panel(wording, change) for change in plotted],
                not_shown=len(own) - len(plotted),
                changed_votes=changed_votes[record.rule],
            )
            cards.append(card)
        gravity = {rule: at for at, rule in enumerate(dict.fromkeys(findings["rule"]))}
        cards.sort(key=lambda card: -card.summary.votes_changed)
        return sorted(cards, key=lambda card: gravity.get(card.summary.rule, len(gravity)))

    def texts(self, rows: Iterable[Hashable], lfs: Iterable[Any] | None = None) -> dict[Hashable, str]:
        """The start of each row's text, in a column that these rules read, or by default the model."""
        rows = list(dict.fromkeys(rows))
        if not rows or not self._quotes or self._rows.empty:
            return {}
        features = [] if lfs else list(map(column_of, self._model.features))
        for name in features + self._string_columns(lfs):
            if any(map(_is_text, self._rows[name])):
                cells = [" ".join(c.split()) if type(c) is str else "" for c in self._model.rows(rows)[name]]
                return {row: shortened(cell, MAX_QUOTE_LENGTH) for row, cell in zip(rows, cells, strict=True)}
        return {}

    def suggested(self) -> list[tuple[Any, Markup]]:
        """The best new rules that would mend some rows, each with its sentence."""
        try:
            found = self._model.suggest(MAX_SUGGESTED)
        except WarmError:  # no column lends itself to a rule
            return []
        wording = Wording(self._classes, self._names, [], [])
        least = MIN_MENDED * self._model._fitted_pool().n_rows
        lines = (each for each in found.itertuples() if each.silent + each.wrong > least)
        return [(each, wording.suggested(each.conditions, each.votes)) for each in lines]

    def _reads(self, rule: str) -> list[Any]:
        """The columns that the rule is known to read."""
        trace = self._traces.get(rule)
        return [name for name in self._rows if name in trace.reads] if trace and trace.reads else []

    def _string_columns(self, lfs: Iterable[Any] | None) -> list[Any]:
        read = rule_code.columns_read(self._model, lfs)
        return [name for name in read if name in self._table.names and self._rows[name].dtype.kind in "OU"]

    def _changed_votes(self) -> dict[str, list[ChangedVote]]:
        quoted: dict[str, list[ChangedVote]] = defaultdict(list)
        if self.changes["votes_changed"].any() and self._quotes and self._string_columns(self.lfs.values()):
            for rule, rows in _by_rule(self._model.changed_votes(QUOTES_IN_A_RULE)).items():
                if texts := self.texts([each.row for each in rows], [self.lfs[rule]]):
                    quoted[rule] = [ChangedVote(e.row, texts[e.row], e.before, e.after) for e in rows]
        return quoted

    def _sentence(self, wording: Wording, lf: Any) -> Markup:
        body = Body(lf)
        if body.label is not None and not body.opaque:
            return wording.score(body.label)
        votes, sentence = self._votes[lf.name], Markup()
        if trace := self._traces.get(lf.name):
            if whole := wording.traced(lf, self._table, votes):
                return whole
            sentence = wording.thresholds(trace, self._refined.astype(float))
        cells = (cell for name in self._string_columns([lf]) for cell in self._rows[name].tolist())
        words = rule_code.keywords(lf, "\n".join(cell for cell in cells if isinstance(cell, str)))
        keywords = keyword_list([word for word in words if word not in self._table.names])
        return Markup("{} {}").format(sentence or wording.outline(votes), keywords).strip()

    def _panel(self, wording: Wording, change: Any) -> ThresholdPanel:
        if not formatting.is_numeric(change):
            return ThresholdPanel(change, None, None, None)
        values = self._model.compared_values(change.rule, change.parameter)
        quantity = histogram = path = None
        if values is not None:
            quantity = wording.compared_with(change.parameter, str(values.name))
            histogram = plots.histogram(values, [change.before, change.after], self._answers)
        if steps := self._paths.get((change.rule, change.parameter)):
            # Drawn against its interval, a wobble that means nothing looks as small as it is.
            bounds = change.interval if formatting.is_known(change.interval) else ()
            if histogram:
                bounds = np.clip(bounds, histogram.axis.low, histogram.axis.high)
            path = plots.threshold_path(list(steps), list(steps.values()), [change.before, *bounds])
        return ThresholdPanel(change, quantity, histogram, path)

    @cached_property
    def _paths(self) -> dict[tuple[str, str], dict[int, float]]:
        paths: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
        if len(self._answers) and len(self.changes):
            is_large = len(self.changes) * len(self._classes) > LARGE
            steps: Any = self._model.threshold_paths(PATH_POINTS_IF_LARGE if is_large else PATH_POINTS)
            for step in steps.itertuples():
                paths[step.rule, step.parameter][step.answers] = step.value
        return paths


def _by_rule(table: pd.DataFrame) -> dict[str, list[Any]]:
    rows: dict[Any, list[Any]] = defaultdict(list)
    for row in table.itertuples():
        rows[row.rule].append(row)
    return rows


def _is_text(cell: Any) -> bool:
    return type(cell) is str and (len(cell) >= MIN_TEXT_LENGTH or cell.count(" ") > 1)
