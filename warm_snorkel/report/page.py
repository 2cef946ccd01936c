"""Gather what a model knows and fill the templates. Every value is escaped on its way in."""

import datetime
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import PurePath
from typing import Any

import jinja2
from markupsafe import Markup, escape

from warm_snorkel.errors import WarmError
from warm_snorkel.model.inspection.calls import InspectableModel
from warm_snorkel.model.inspection.names import class_names
from warm_snorkel.report import formatting, overview
from warm_snorkel.report.cards import RuleCards
from warm_snorkel.report.params_source import refined_values
from warm_snorkel.utils.atomic import replacing
from warm_snorkel.utils.names import counted

MAX_LINES_IN_A_NOTEBOOK = 10
MAX_LANE_NAME = 12  # in Latin letters; longer class names get a key under the plot
RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u202b\u202e\u2067]"

Named = str | os.PathLike[str]


def write_report(model: InspectableModel, path: Named, **about: Any) -> None:
    """Write the report on a fitted model, replacing `path` atomically. The keywords are `report_html`'s."""
    page = report_html(model, **about)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def report_html(
    model: InspectableModel,
    *,
    classes: Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    audit: Any = None,
    table: Named | None = None,
    rules_file: Named | None = None,
    simulated: bool = False,
    date: datetime.date | None = None,
    quotes: bool = True,
) -> str:
    """The report as one page, with no scripts and no links to anything outside it.

    Parameters
    ----------
    classes
        A name for each class id. By default, the model's.
    names
        Plain words for columns, such as `{"thalach": "peak heart rate"}`.
    audit
        A result of `model.audit`. By default, the latest.
    table, rules_file
        Where the rows and the rules came from. Of a `Path`, only the name is shown.
    simulated
        Whether the answers were read from known labels, and not given by a person.
    date
        By default, today.
    quotes
        Whether to quote a few rows of a text column.
    """
    if not isinstance(names, Mapping | None):
        raise WarmError(f"names must map columns to words, as in {{'hr': 'heart rate'}}; it is {names!r}.")
    audit = model.last_audit if audit is None else audit
    if audit is not None and not hasattr(audit, "by_class"):
        raise WarmError(f"audit must be a result of `model.audit(answers)`; it is a {type(audit).__name__}.")
    names = {str(column): str(words) for column, words in (names or {}).items()}
    classes = class_names(model.classes if classes is None else classes, model.cardinality)
    findings, cards = model.findings(classes, names), RuleCards(model, classes, names, quotes)
    rules, answers = cards.by_attention(findings), overview.answer_checks(model)
    return _template("report.html").render(
        classes=classes,
        keyed=max(map(_width, classes)) > MAX_LANE_NAME,
        names=names,
        table=_name(table),
        rules_file=_name(rules_file),
        simulated=simulated,
        date=date or datetime.date.today(),
        labels=overview.label_counts(model),
        audit=audit,
        weakest=overview.weakest_class(audit) if audit else None,
        progress=model.progress() if answers.total else None,
        costs=overview.costs(model),
        mildest_cost=overview.mildest_cost(model),
        answers=answers,
        texts=cards.texts([each.Index for each in answers.doubtful + answers.leaned_on], cards.lfs.values()),
        experts=overview.experts(model),
        features=[str(getattr(each, "column", each)) for each in model.features or ()],
        feature_share=model.feature_share() if model.features else 0.0,
        method=model.method,
        findings=list(findings.itertuples()),
        moved=int((cards.changes["before"] != cards.changes["after"]).sum()),
        thresholds=len(cards.changes),
        rules=rules,
        anchors={rule.summary.rule: rule.anchor for rule in rules},
        refined=refined_values(list(cards.lfs.values())),
    )


def compact_html(model: InspectableModel) -> str:
    """A short fragment for notebooks: the largest changes and the first findings."""
    summary, changes = model.rule_summary(), model.changes()
    largest = changes.sort_values("votes_changed", ascending=False, kind="stable").head(
        MAX_LINES_IN_A_NOTEBOOK
    )
    return _template("compact.html").render(
        answered=len(model.answers),
        rules=list(summary.itertuples()),
        summary_of={rule.rule: rule for rule in summary.itertuples()},
        changes=list(largest.sort_index().itertuples()),
        thresholds=len(changes),
        findings=list(model.findings().itertuples()),
        most=MAX_LINES_IN_A_NOTEBOOK,
    )


def _name(origin: Named | None) -> str | None:
    return PurePath(origin).name if isinstance(origin, os.PathLike) else origin


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _isolated(text: str) -> Markup:
    """Keep right-to-left words from reordering the numbers and signs beside them."""
    pieces = re.split(f"({RIGHT_TO_LEFT}+(?:[ _]+{RIGHT_TO_LEFT}+)*)", text)
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(piece) if at % 2 else escape(piece) for at, piece in enumerate(pieces)
    )


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("warm_snorkel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters.update(
        before=formatting.before,
        after=formatting.after,
        interval=formatting.interval,
        expert_accuracy=formatting.expert_accuracy,
        figure=formatting.figure,
        percent=formatting.percent,
        counted=counted,
        column=formatting.column_name,
        thousands="{:,}".format,
        isolated=_isolated,
    )
    environment.tests["known"] = formatting.is_known
    return environment.get_template(name)
