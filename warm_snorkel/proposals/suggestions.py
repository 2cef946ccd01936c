"""`model.suggest`: the search's proposals as rules, with their source and the evidence for them."""

import linecache
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.model.bayes.estimate import BayesEstimate
from warm_snorkel.model.data.encoding import Rows
from warm_snorkel.model.data.features.coders import FeatureCoder
from warm_snorkel.model.data.sources.text import digest_of
from warm_snorkel.model.inspection.calls import InspectableModel
from warm_snorkel.model.inspection.precision import precision_interval
from warm_snorkel.model.inspection.readable import Readable
from warm_snorkel.proposals.codegen import Writer, comment, grouped, identifier, module_source
from warm_snorkel.proposals.conditions import Branch
from warm_snorkel.proposals.matching import Matcher
from warm_snorkel.proposals.search import Present, Proposal, Search
from warm_snorkel.proposals.vocabulary import Vocabulary
from warm_snorkel.report.rule_code import columns_read
from warm_snorkel.rules import column_labeling_function
from warm_snorkel.utils.arrays import Mask, Positions
from warm_snorkel.utils.concurrency.threads import one_thread
from warm_snorkel.utils.hashing import systematic_sample

MAX_SOURCE = 500  # characters
MAX_CELLS, MAX_LETTERS, MIN_SAMPLED = 1_000_000, 2_000_000, 2_000  # of the rows that are searched
DRAWN_ROWS = 2_000
EXAMPLES = 3
COLUMNS = ["rule", "source", "votes", "coverage", "precision", "precision_low", "replaces"]
EVIDENCE = ["answered", "agreed", "silent", "wrong", "examples", "conditions"]


@one_thread()
def suggestions(model: InspectableModel, columns: Sequence[Hashable], n: int) -> pd.DataFrame:
    lines = list(islice(_Suggester(model, columns).lines(), n))
    replaces = pd.Series([line["replaces"] for line in lines], dtype=object)  # so that None stays None
    return Readable(pd.DataFrame(lines, columns=COLUMNS + EVIDENCE).assign(replaces=replaces))


def appended_source(chosen: Sequence[Any], notes: Sequence[str], *, replacing: bool) -> str:
    """Some lines of `suggestions`, each under its note, for the end of the file that defines `lfs`."""
    parts = [each.source.strip().split("\n\n\n") for each in chosen]
    functions = {
        each.rule.name: f"{comment(note)}\n{function}"
        for each, note, (_, function) in zip(chosen, notes, parts, strict=True)
    }
    opening = grouped(line for opening, _ in parts for line in opening.splitlines() if line)
    replaced = [each.replaces for each in chosen if each.replaces and replacing]
    return module_source(opening, functions, extends=True, replaced=replaced)


class _Suggester:
    def __init__(self, model: InspectableModel, columns: Sequence[Hashable]) -> None:
        self._model, self._estimate, self._answers = model, model._estimate(), model._taught()
        self._pool = pool = self._estimate.learner.pool
        self._lfs = model.lfs or []
        self._positions, self._sample = _sampled(pool, columns)
        rows = pool.take(self._positions)
        self._answered = pool.source(self._answers.positions)
        view, seen = self._estimate, rows
        if not (isinstance(view, BayesEstimate) and model.features):
            view, seen = _featured_view(model, self._positions, columns)
        self._probabilities = view.predictor.probabilities(seen)
        at = pd.Index(self._positions).get_indexer(pd.Index(self._answers.positions))
        self._probabilities[at[at >= 0]] = np.eye(model.cardinality)[self._answers.classes[at >= 0]]
        self._drawn = systematic_sample(len(rows), DRAWN_ROWS)
        self._draws = view.label_draws(seen.take(self._drawn))
        self._places = {name: place for place, name in model._names().items()}
        refined = rows.votes_at(self._estimate.refinement.values).T
        self._present = []
        for lf in self._lfs:
            place, reads = self._places[lf.name], set(columns_read(model, [lf]))
            has_params = bool(getattr(lf, "params", None))
            self._present.append(Present(lf.name, refined[place], rows.votes[:, place], reads, has_params))
        features = self._sample[list(columns)]
        vocabulary = Vocabulary.learn(features, FeatureCoder.learn(features), for_lists=True)
        self._matcher, self._writer = Matcher(features, vocabulary), Writer.beside(self._lfs, model.classes)

    def lines(self) -> Iterator[dict[str, Any]]:
        search = Search(self._matcher, self._probabilities, self._estimate.costs, self._present)
        return filter(None, map(self._line, search.proposals()))

    def _line(self, proposal: Proposal) -> dict[str, Any] | None:
        branch, replaces, classes = proposal.branch, proposal.replaces, self._model.classes
        if replaces:
            wanted = f"{identifier(replaces, 'rule')}_narrowed"
        else:
            subject = identifier(classes[branch.vote] if classes else branch.vote, "class")
            columns = dict.fromkeys(identifier(each.column, "column") for each in branch.conditions)
            wanted = f"{subject}_by_{identifier('_and_'.join(columns), 'column')}"
        name = self._writer.name(wanted)
        while len(source := self._source(name, branch)) > MAX_SOURCE:
            if not (shorter := branch.shortened()):
                return None
            branch = shorter
        rule, vote = _compiled(source, name, self._lfs), branch.vote
        rows = self._rows(branch, self._sample, self._positions)
        if not rows.any():
            return None
        agreed = self._answers.classes[self._rows(branch, self._answered, self._answers.positions)] == vote
        precision, low = self._precision(vote, rows, len(agreed))
        scale = self._pool.n_rows / len(rows)
        changed = rows if replaces is None else ~rows
        silent, wrong = proposal.silent & changed, proposal.wrong & changed
        sureness = self._probabilities.max(axis=1) * (silent | wrong)
        examples = np.argsort(-sureness, kind="stable")[: min(EXAMPLES, np.count_nonzero(sureness))]
        return {
            "rule": rule,
            "source": source,
            "votes": vote,
            "coverage": rows.mean(),
            "precision": precision,
            "precision_low": low,
            "replaces": replaces,
            "answered": len(agreed),
            "agreed": int(agreed.sum()),
            "silent": round(silent.sum() * scale),
            "wrong": round(wrong.sum() * scale),
            "examples": self._sample.index[examples].tolist(),
            "conditions": branch.conditions,
        }

    def _source(self, name: str, branch: Branch) -> str:
        function = self._writer.function(name, [branch])
        return f"{self._writer.opening()}\n\n\n{function}\n"

    def _rows(self, branch: Branch, frame: pd.DataFrame, positions: Positions) -> Mask:
        passing = np.ones(len(frame), bool)
        for condition in branch.conditions if len(frame) else ():
            if condition.kind == "rule":
                passing &= self._pool.take(positions).votes[:, self._places[condition.column]] >= 0
            else:
                passing &= condition.rows(frame)
        return passing

    def _precision(self, vote: int, rows: Mask, n_answered: int) -> tuple[float, float]:
        """The rule was fitted to the model's view, so only answers on its own rows narrow the interval."""
        value, drawn = self._probabilities[rows, vote].mean(), self._draws[rows[self._drawn], vote]
        draws = drawn.mean(axis=0) if len(drawn) else np.zeros(1)
        low, _ = precision_interval(np.array([value]), draws[None], np.array([rows.sum()]), n_answered)
        return float(value), float(low[0])


def _sampled(pool: Any, columns: Sequence[Hashable]) -> tuple[Positions, pd.DataFrame]:
    """The positions and cells of as many of the pool's rows as can be searched in a moment."""
    frame = pool.source(pool.sample_positions)
    if missing := [name for name in columns if name not in frame.columns]:
        raise WarmError(f"features names {missing[0]!r}, which is not a column of the pool.")
    some = frame[list(columns)].iloc[systematic_sample(len(frame), 200)].to_numpy(object)
    letters = sum(len(cell) for cell in some.ravel() if isinstance(cell, str)) / len(some)
    count = max(int(min(MAX_CELLS / len(columns), MAX_LETTERS / max(letters, 1))), MIN_SAMPLED)
    kept = systematic_sample(len(frame), count)
    return pool.sample_positions[kept], frame.iloc[kept]


def _featured_view(
    model: Any, positions: Positions, columns: Sequence[Hashable]
) -> tuple[BayesEstimate, Rows]:
    """Only the default method, with features, has a view of the rows that no rule reaches.

    This one sees the rows at `positions`. It takes the votes as they are, since a rule may be costly.
    """
    estimate, answers = model._estimate(), model._taught()
    pool, every = estimate.learner.pool, pd.unique(np.r_[positions, answers.positions])
    votes = pd.DataFrame(pool.take(every).votes_at(estimate.refinement.values), every)
    votes = votes.add_prefix("votes of rule ")
    lfs = [column_labeling_function(name) for name in votes]
    viewer = type(model)(model.cardinality, lfs=lfs or None, features=columns, seed=model.seed)
    cells = pool.source(every)[list(columns)].set_axis(every)
    viewer.fit(pd.concat([cells, votes], axis=1), progress_bar=False)
    taught = {"annotator": None, "label": answers.classes, "origin": model.origins.to_numpy()}
    viewer.teach(pd.DataFrame(taught, answers.positions))
    return viewer._estimate(), viewer._fitted_pool().take(np.arange(len(positions)))


def _compiled(source: str, name: str, lfs: Sequence[Any]) -> Any:
    """The rule is made from its source, so the two cannot differ. It is kept as a notebook's cell is."""
    file, defined = f"<suggested rule {digest_of(source)}>", {lf.name: lf for lf in lfs} | {"lfs": list(lfs)}
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    exec(compile(source, file, "exec"), defined)
    return defined[name]
