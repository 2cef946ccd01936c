"""`WARMMultiLabelModel`: the loop, for all the tags at once."""

import copy
import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.limits import MAX_TAG_LABELS, MAX_TAGS, check_limit
from warm_snorkel.model.active.annotators import Annotator
from warm_snorkel.model.active.classes import Classes, Described, by_id, checked_classes
from warm_snorkel.model.checkpoint import Record
from warm_snorkel.model.data.answers import ASKED
from warm_snorkel.model.data.features.coders import FeatureCoder
from warm_snorkel.notebook import annotate
from warm_snorkel.tags.answers import joined_answers, split_answers
from warm_snorkel.tags.inspection import InspectableTags
from warm_snorkel.tags.questions import best_questions
from warm_snorkel.tags.shared_rows import SharedRows, labels_by_tag
from warm_snorkel.tags.tag_model import TagModel
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.concurrency.threads import one_thread
from warm_snorkel.utils.frames import as_pandas
from warm_snorkel.utils.names import fold, listing
from warm_snorkel.utils.serialization import read_model, saved_as, write_model
from warm_snorkel.utils.validation import checked_features, checked_whole

TagRules = Mapping[str, Sequence[LabelingFunction]] | None


@saved_as("TagRecords")
@dataclass(frozen=True)
class TagRecords:
    """What a model file holds. Only the first record has the features' coder, which all share."""

    tags: Described
    records: tuple[Record, ...]
    id_column: str | None = None  # only the commands know it


@synchronized
class WARMMultiLabelModel(InspectableTags):
    """Labels rows that may have several tags, or none. One question serves all the tags.

    Parameters
    ----------
    tags
        Their names, or a dict of name to description. With an `Embed`, these are evidence.
    lfs
        Each tag's rules, which vote 1 for it, 0 against it, or -1. With `features`, a tag needs none.
    features
        Columns to learn from beside the rules, as for `WARMLabelModel`.
    costs
        `{"urgent": 10}` if missing that tag costs ten times a false alarm, or "balanced".
    seed
        For what is random.

    Examples
    --------
    >>> from warm_snorkel import SoftLabelingFunction
    >>> hot = SoftLabelingFunction("hot", lambda x, limit: int(x.heat > limit), params={"limit": 45})
    >>> wet = SoftLabelingFunction("wet", lambda x: int(x.rain > 0))
    >>> df = pd.DataFrame({"heat": range(50), "rain": [0, 3] * 25})
    >>> model = WARMMultiLabelModel(["hot", "wet"], lfs={"hot": [hot], "wet": [wet]})
    >>> model.fit(df)
    >>> for _ in range(15):
    ...     (row,) = model.query(1)
    ...     model.teach({row: [tag for tag, has in [("hot", row > 30), ("wet", row % 2)] if has]})
    >>> model.labels().loc[41, ["hot", "wet"]].tolist(), round(model.lfs["hot"][0].params["limit"])
    ([1, 1], 30)
    """

    _n_successors = 0  # so that a widget does not go on teaching a model that was replaced

    def __init__(
        self,
        tags: Classes,
        *,
        lfs: TagRules = None,
        features: Iterable[Hashable] | None = None,
        costs: Mapping[str, float] | str | None = None,
        seed: int = 0,
    ) -> None:
        self._described = _checked_tags(tags)
        self.features, self.costs, self.seed = checked_features(features), costs, seed
        if not (costs is None or isinstance(costs, str | Mapping | pd.Series)):
            raise WarmError(
                f"costs is a dict such as {{{self.tags[0]!r}: 10}}, or 'balanced'; not {costs!r}."
            )
        for_all = costs if isinstance(costs, str) else None
        dearer = self._by_tag(costs, "costs") if isinstance(costs, Mapping | pd.Series) else {}
        self._models = {}
        for tag, rules in self._rules_by_tag(lfs).items():
            own = {1: dearer[tag]} if tag in dearer else for_all
            self._models[tag] = TagModel(lfs=rules, features=self.features, costs=own, seed=seed)

    def fit(self, df: Any, progress_bar: bool = True, *, earlier: pd.DataFrame | None = None) -> None:
        """Fit to a frame. As for `WARMLabelModel`, answers and skips are kept."""
        first, df = self._first, self._checked_frame(df)
        is_loaded = first._state is not None and first._state.pool is None  # and so held to its embeddings
        reader = replace(first._reader, progress_bar=progress_bar)
        shared = SharedRows(df, self._described, first.features if is_loaded else self.features, reader)

        def fit(tag: str, model: TagModel) -> None:
            model._tag, model._shared = tag, shared
            model.fit(shared.data, progress_bar=False, earlier=earlier)

        self._change_each(fit)

    def with_rules(self, lfs: TagRules) -> Self:
        """A new, fitted model with other rules, and this one's pool, answers and skips."""
        model, rules = copy.deepcopy(self), self._rules_by_tag(lfs)
        model._models = {tag: own.with_rules(rules[tag]) for tag, own in self._models.items()}
        model._audit = None
        self._n_successors += 1
        return model

    def query(self, n: int = 1) -> list[Hashable]:
        """The best `n` rows to ask about, unlike each other, best first; fewer once the pool runs out."""
        estimates = [model._estimate() for model in self._models.values()]
        closed = self._first._fitted().answer_log.closed
        if not (n := min(checked_whole("n", n, least=0), estimates[0].learner.pool.n_rows - len(closed))):
            return []
        with one_thread():
            return self._offer(best_questions(estimates, closed, n), ASKED)

    def rows(self, rows: Any) -> pd.DataFrame:
        """Some rows of the pool as they were at `fit`, to show to the expert."""
        return self._first.rows(rows)

    def teach(self, answers: Any, *, by: Annotator | None = None) -> None:
        """Learn from a mapping or Series of row to all its tags, or from a frame like `annotations`."""
        split = split_answers(answers, self.tags)
        self._change_each(lambda tag, model: model.teach(split[tag], by=by))

    def set_answers(self, answers: Any, skips: Any = ()) -> None:
        """Hold these answers and skips, and no others."""
        split, skipped = split_answers(answers, self.tags), self._listed(skips)
        self._change_each(lambda tag, model: model.set_answers(split[tag], skipped))

    def skip(self, rows: Any) -> None:
        """Never ask about these rows. A row that has an answer keeps it."""
        listed = self._listed(rows)
        self._change_each(lambda _, model: model.skip(listed))

    def forget(self, rows: Any, *, by: Annotator | None = None) -> None:
        """Withdraw the answers or skips of these rows; with `by`, only that expert's answers."""
        listed = self._listed(rows)
        self._change_each(lambda _, model: model.forget(listed, by=by))

    @property
    def annotations(self) -> pd.DataFrame:
        """Every expert's answers, indexed by row: `annotator` (None for ground truth) and `label`."""
        tables = [model._fitted().answer_log.table() for model in self._models.values()]
        return tables[0].assign(
            label=joined_answers([each["label"] for each in tables], self.tags).to_numpy()
        )

    @property
    def origins(self) -> pd.Series:
        return self._first.origins

    @property
    def skipped(self) -> pd.Index:
        return self._first.skipped

    @property
    def lfs(self) -> dict[str, list[LabelingFunction]]:
        """Each tag's refined rules."""
        return {tag: model.lfs or [] for tag, model in self._models.items()}

    def predict_proba(self, df: Any = None) -> np.ndarray:
        """(rows, tags): the model's probability of each tag, for a frame with the pool's columns."""
        return self.predict(df, return_probs=True)[1]

    def predict(self, df: Any = None, return_probs: bool = False) -> Any:
        """(rows, tags) of 0 and 1, which follow the `costs`; `(labels, probabilities)` if `return_probs`."""
        tables = self._labels(df, with_answers=False)
        labels = np.column_stack([each["label"] for each in tables]).clip(min=0)
        return (labels, np.column_stack([each["p_1"] for each in tables])) if return_probs else labels

    def labels(self, df: Any = None) -> pd.DataFrame:
        """For each row of the pool, or of `df`: a 0/1 column for each tag, `p_<tag>` and `source`.

        Answers override the model.
        """
        tables = dict(zip(self.tags, self._labels(df, with_answers=True), strict=True))
        first = tables[self.tags[0]]
        source = first["source"].copy()
        source[source == "no evidence"] = "model"
        source[np.all([each["source"] == "no evidence" for each in tables.values()], axis=0)] = "no evidence"
        source[np.any([each["source"] == "dispute" for each in tables.values()], axis=0)] = "dispute"
        columns = {tag: each["label"].clip(lower=0).array for tag, each in tables.items()}
        columns |= {f"p_{tag}": each["p_1"].array for tag, each in tables.items()}
        return pd.DataFrame(columns | {"source": source.array}, first.index)

    def annotate(self, show: Any = None, **options: Any) -> Any:
        """A notebook widget that asks the questions. The options are those of `WARMLabelModel.annotate`."""
        return annotate(self, show, **options)

    def save(self, destination: str | os.PathLike[str]) -> None:
        """Write parameters, answers and skips, but not the pool, to one JSON file, atomically."""
        write_model(destination, self._record())

    def load(self, source: str | os.PathLike[str], *, check_rules: bool = True) -> None:
        """Become the saved model. Prediction works at once; `fit` on the same rows resumes the questions."""
        if not isinstance(saved := read_model(source), TagRecords):
            raise WarmError(f"{source} was not saved by a WARMMultiLabelModel. Use the class that saved it.")
        records = {fold(tag): record for tag, record in zip(saved.tags, saved.records, strict=True)}
        if records.keys() != set(map(fold, self.tags)):
            raise WarmError(
                f"The saved model has the tags {listing(saved.tags)}, but this one has {listing(self.tags)}."
            )
        coder = saved.records[0].encoder.features
        texts = {fold(tag): text for tag, text in saved.tags.items()}
        self._change_each(
            lambda tag, model: model._become(_with_coder(records[fold(tag)], coder), check_rules)
        )
        self._described = {tag: text or texts[fold(tag)] for tag, text in self._described.items()}
        self.features, self.seed, self._audit = self._first.features, self._first.seed, None

    def _record(self) -> TagRecords:
        first, *others = (model._record() for model in self._models.values())
        return TagRecords(self._described, (first, *(_with_coder(each, FeatureCoder()) for each in others)))

    def _labels(self, df: Any, *, with_answers: bool) -> list[pd.DataFrame]:
        frame = None if df is None else self._checked_frame(df)
        return labels_by_tag(list(self._models.values()), frame, with_answers=with_answers)

    def _checked_frame(self, df: Any) -> pd.DataFrame:
        if not isinstance(df := as_pandas(df), pd.DataFrame):
            raise WarmError(
                f"A model of tags reads a pandas, Polars or Arrow frame, not a {type(df).__name__}."
            )
        fix = "Fit on a sample, and label the other rows a part at a time."
        check_limit("rows times tags", len(df) * len(self._described), MAX_TAG_LABELS, fix)
        return df

    def _change_each(self, change: Callable[[str, TagModel], None]) -> None:
        """On copies, so that a call that fails changes nothing."""
        models = {tag: model._fork() for tag, model in self._models.items()}
        for tag, model in models.items():
            change(tag, model)
        self._models = models

    def _listed(self, rows: Any) -> list[Hashable]:
        state = self._first._fitted()
        is_answers = isinstance(rows, pd.Series) and any(map(pd.api.types.is_list_like, rows))
        return list(rows.index) if is_answers else state.answer_log.listed(rows, state.pool)

    def _by_tag(self, given: Any, source: str) -> dict[str, Any]:
        if wrong := [key for key, _ in given.items() if not isinstance(key, str)]:
            raise WarmError(f"In {source}, a tag goes by its name, not by {wrong[0]!r}.")
        return {self.tags[at]: value for at, value in by_id(given, self.tags, source, noun="tag").items()}

    def _rules_by_tag(self, lfs: TagRules) -> dict[str, Sequence[LabelingFunction]]:
        if not isinstance(lfs, Mapping | None):
            raise WarmError(
                f"lfs gives each tag's rules, as in lfs={{{self.tags[0]!r}: [first_rule, second_rule]}}."
            )
        rules = dict.fromkeys(self.tags, ()) | self._by_tag(lfs or {}, "lfs")
        if not self.features and (bare := [tag for tag, own in rules.items() if not own]):
            raise WarmError(f"Nothing tells of {listing(bare)}. Give each tag a rule, or name some features.")
        return rules


def _checked_tags(tags: Classes) -> Described:
    described = checked_classes(tags, noun="tag", least=1)
    if not described:
        raise WarmError("tags is a list of names, or a dict of name to description.")
    if len(set(map(fold, described))) < len(described):
        raise WarmError("Some tags differ only in letter case or spaces. Give each its own name.")
    check_limit("tags", len(described), MAX_TAGS, "Merge the rare ones.")
    columns = {"source", "label", *(f"p_{tag}" for tag in described)}
    if taken := [tag for tag in described if tag in columns]:
        raise WarmError(f"Tables of labels use the name {taken[0]!r} themselves. Give that tag another.")
    return described


def _with_coder(record: Record, coder: FeatureCoder) -> Record:
    return replace(record, encoder=replace(record.encoder, features=coder))
