"""A model's settings and fitted state, and the calls that save and load them."""

import copy
import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from snorkel.labeling import LabelingFunction
from snorkel.labeling.model import LabelModel

from warm_snorkel.errors import NotFittedError, WarmError
from warm_snorkel.model.active.acquisition import Acquisition, check_acquisition
from warm_snorkel.model.active.classes import Classes, Described, checked_classes
from warm_snorkel.model.active.decisions import Costs, checked_costs
from warm_snorkel.model.active.history import History
from warm_snorkel.model.active.interfaces import Estimate
from warm_snorkel.model.checkpoint import Record, Summary
from warm_snorkel.model.data.encoding import Encoder
from warm_snorkel.model.data.features.embedding import Embed
from warm_snorkel.model.data.first_guesses import Taught
from warm_snorkel.model.data.inputs import Reader
from warm_snorkel.model.data.pool import Pool
from warm_snorkel.model.drift import Profile
from warm_snorkel.model.resume.answer_log import AnswerLog
from warm_snorkel.model.resume.fingerprints import RowFingerprints
from warm_snorkel.model.saved_rules import layout, reader_for
from warm_snorkel.utils.concurrency.locking import synchronized
from warm_snorkel.utils.names import fold, listing
from warm_snorkel.utils.serialization import from_json, read_model, to_json, write_model
from warm_snorkel.utils.validation import checked_cardinality, checked_features, checked_whole


@dataclass(frozen=True)
class State:
    """Replaced whole, as the last step of a call, so that a call that fails changes nothing."""

    encoder: Encoder
    result: Estimate | Summary  # a summary after `load`, until `fit` brings the pool back
    mu_eps: float
    answer_log: AnswerLog
    fingerprints: RowFingerprints | None  # after `load`; otherwise it is made from the pool
    history: History
    stated: dict[str, Any]  # the options given to `fit` so far
    profile: Profile | None = None  # after `load`, like `fingerprints`
    class_names: tuple[str, ...] = ()  # that `answers` carry

    @property
    def pool(self) -> Pool | None:
        return self.result.learner.pool if isinstance(self.result, Estimate) else None

    @property
    def current_profile(self) -> Profile | None:
        return self.profile if self.pool is None else Profile.of(self.pool)

    @property
    def summary(self) -> Summary:
        return Summary.of(self.result) if isinstance(self.result, Estimate) else self.result

    @cached_property
    def current_fingerprints(self) -> RowFingerprints:
        if self.fingerprints is not None:
            return self.fingerprints
        assert self.pool is not None
        return RowFingerprints.of(self.pool, list(self.answer_log.classes))

    @cached_property
    def answers(self) -> pd.Series:
        return self.answer_log.series(self.current_fingerprints, self.class_names)

    def __deepcopy__(self, _: Any) -> Self:
        return self  # so a copy of a model costs nothing, and the two still go their own ways


@synchronized
class StatefulModel(LabelModel):
    """A subclass lists the settings that it saves in `_settings`."""

    _settings: ClassVar[tuple[str, ...]] = ("cardinality", "features", "seed")
    _saved_as: ClassVar[str]  # part of the file format, so it stays when the class is renamed

    def __init__(
        self,
        cardinality: int = 2,
        *,
        classes: Classes = None,
        lfs: Sequence[LabelingFunction] | None = None,
        features: Iterable[Hashable] | None = None,
        costs: Costs = None,
        acquisition: Acquisition = None,
        seed: int = 0,
        **snorkel_kwargs: Any,
    ) -> None:
        described = checked_classes(classes)
        if described and cardinality not in (2, len(described)):
            raise WarmError(f"{cardinality=}, but there are {len(described)} classes. Leave out the number.")
        super().__init__(checked_cardinality(len(described) or cardinality), **snorkel_kwargs)
        self._classes = self._given_classes = described
        check_acquisition(acquisition)
        self.features = checked_features(features)
        self.costs = self._given_costs = checked_costs(costs, self.cardinality, described)
        self.acquisition = acquisition
        self.seed = checked_whole("seed", seed, least=0)
        self._reader = Reader.of(lfs, self.features, described)
        self._state: State | None = None
        self._offered: dict[Hashable, str] = {}  # the origin for each row that was put to the expert
        self._has_warned = False

    def __getattr__(self, name: str) -> Any:
        # scikit-learn's NotFittedError is an AttributeError, which torch would replace with its own.
        member = getattr(type(self), name, None)
        return member.__get__(self) if isinstance(member, property) else super().__getattr__(name)

    @property
    def classes(self) -> list[str] | None:
        """The classes' names, in the order of their ids."""
        return list(self._classes) or None

    def without_pool(self) -> Self:
        """A copy that predicts as this one does, and holds neither the pool's rows nor their answers."""
        state, model = self._fitted(), self._successor()
        no_rows = RowFingerprints(state.current_fingerprints.is_matrix, 0, {}, {}, {})
        model._state = replace(
            state,
            result=state.summary,
            answer_log=AnswerLog(),
            fingerprints=no_rows,
            history=History(state.history.entries),
            profile=state.current_profile,
        )
        model._offered = {}
        return model

    def save(self, destination: str | os.PathLike[str]) -> None:
        """Write parameters, answers and skips, but not the pool, to one JSON file, atomically."""
        write_model(destination, self._record())

    def load(self, source: str | os.PathLike[str], *, check_rules: bool = True) -> None:
        """Become the saved model. Prediction works at once; `fit` on the same rows resumes the questions.

        An edited rule or another embedding is refused, unless `check_rules` is False.
        """
        self._become(self._own_record(read_model(source), source), check_rules)

    def get_extra_state(self) -> torch.Tensor:
        """What `save` writes, as the one entry of torch's `state_dict`."""
        text = to_json(self._record()) if self._state else ""
        return torch.from_numpy(np.frombuffer(text.encode(), np.uint8).copy())

    def set_extra_state(self, state: torch.Tensor) -> None:
        if len(state) and not torch.equal(state.cpu(), self.get_extra_state()):
            self._become(
                self._own_record(from_json(state.cpu().numpy().tobytes().decode()), "This state"), True
            )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__()  # defined here so that a copy waits for a call in another thread

    def _successor(self) -> Self:
        """A copy that is about to get other rules, classes or rows."""
        return copy.deepcopy(self)

    def _record(self) -> Record:
        state, parameters = self._fitted(), self._reader.parameters
        settings = {name: getattr(self, name) for name in (*self._settings, "costs")}
        settings["features"] = [
            _for_saving(each, state.pool) if isinstance(each, Embed) else each for each in self.features
        ]
        if not callable(self.acquisition):
            settings["acquisition"] = self.acquisition
        answered = state.answer_log.origins_by_name
        return Record(
            model=self._saved_as,
            settings=settings,
            rules=None if parameters is None else layout(parameters, self._reader),
            encoder=state.encoder,
            summary=state.summary,
            mu_eps=state.mu_eps,
            answer_log=state.answer_log,
            fingerprints=state.current_fingerprints,
            history=state.history.entries,
            options=state.stated,
            order=self._reader.order if parameters is None else None,
            profile=state.current_profile,
            offered=tuple(each for each in self._offered.items() if each[0] not in answered),
            classes=tuple(self._classes) or None,
            descriptions={name: text for name, text in self._classes.items() if text},
        )

    def _own_record(self, record: Any, source: object) -> Record:
        if not isinstance(record, Record) or record.model != self._saved_as:
            raise WarmError(
                f"{source} was not saved by a {self._kind()}. Load it with the class that saved it."
            )
        return record.upgraded()

    def _become(self, record: Record, check_rules: bool) -> None:
        classes = _loaded_classes(record, self._given_classes)
        reader = reader_for(record, replace(self._reader, classes=tuple(classes)), check_rules)
        if record.rules is None and reader.parameters is not None:
            record = record.with_parameters(reader.parameters.initial)
        checked_costs(self._given_costs, record.settings["cardinality"])
        features = _restored(record.settings["features"], self.features, check_rules)
        for name in self._settings:
            setattr(self, name, record.settings[name])
        self.features, self._classes = features, classes
        if not callable(self.acquisition):
            self.acquisition = record.settings.get("acquisition", self.acquisition)
        self.costs = record.settings.get("costs") if self._given_costs is None else self._given_costs
        self._reader, self._offered = reader, dict(record.offered)
        self._state = State(
            record.encoder,
            record.summary,
            record.mu_eps,
            record.answer_log,
            record.fingerprints,
            History(record.history),
            record.options or {},
            profile=record.profile,
            class_names=tuple(classes),
        )

    @classmethod
    def _kind(cls) -> str:
        """The name of our own class, even in a user's subclass."""
        return next(each.__name__ for each in cls.__mro__ if each.__module__.startswith("warm_snorkel."))

    def _fitted(self) -> State:
        if self._state is None:
            raise NotFittedError("The model is not fitted yet. Call `fit(df)` first.")
        return self._state

    def _estimate(self) -> Estimate:
        if not isinstance(result := self._fitted().result, Estimate):
            raise NotFittedError(
                "A model file holds no rows. After `load`, call `fit` on the same rows first."
            )
        return result

    def _fitted_pool(self) -> Pool:
        return self._estimate().learner.pool


def _loaded_classes(record: Record, given: Described) -> Described:
    """Names that the model was built with must be the file's. Its own descriptions count, like its costs."""
    saved = {name: record.descriptions.get(name) for name in record.classes or ()}
    if not given:
        return saved
    cardinality = record.settings["cardinality"]
    if len(given) != cardinality or (saved and list(map(fold, saved)) != list(map(fold, given))):
        theirs = f"the classes {listing(saved)}, in this order" if saved else f"{cardinality} classes"
        raise WarmError(
            f"The model was saved with {theirs}, but this one has {listing(given)}.",
            in_python="Build it without `classes`. After `load` and `fit`, `with_classes` changes them.",
        )
    texts = list(saved.values()) or [None] * cardinality
    return {name: own or text for (name, own), text in zip(given.items(), texts, strict=True)}


def _for_saving(embed: Embed, pool: Pool | None) -> Embed:
    if callable(embed.model) and pool is not None and not pool.is_matrix:
        embed = embed.remembering(pool.source(pool.validation_rows)[embed.column].dropna().tolist())
    elif callable(embed.model) and embed._known is None:
        embed = embed.remembering()
    return embed.for_saving()


def _restored(saved: Iterable[Hashable], given: Iterable[Hashable], check: bool) -> tuple[Hashable, ...]:
    """Several functions that embed one column are taken in their order."""
    features, unused = [], list(given)
    for each in saved:
        if isinstance(each, Embed):
            each = (each if check else each.forgetting()).restored(unused)
            unused = [other for other in unused if other != each]
        features.append(each)
    return tuple(features)


def taught_rows(answer_log: AnswerLog, fingerprints: RowFingerprints) -> Taught:
    return [
        (answer_log.names[at], answer, fingerprints.rows[at]) for at, answer in answer_log.classes.items()
    ]
