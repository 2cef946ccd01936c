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
from warm_snorkel.utils.validation import column_of

MAX_LINES_IN_A_NOTEBOOK = 10
MAX_LANE_NAME = 12  # in Latin letters; longer class names get a key under the plot
RIGHT_TO_LEFT = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u202b\u202e\u2067]"

Named = str | os.PathLike[str]


def write_report(model: Any, path: Named, **about: Any) -> None:
    """Write the report on a fitted model, replacing `path` atomically. The keywords are `report_html`'s."""
    page = report_html(model, **about)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def report_html(
    model: Any,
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
    about = {
        "table": _name(table),
        "simulated": simulated,
        "date": date or datetime.date.today(),
        "audit": audit,
    }
    if formatting.has_tags(model):
        return _tags_html(model, names, quotes, about)
    classes = class_names(model.classes if classes is None else classes, model.cardinality)
    findings, cards = model.findings(classes, names), RuleCards(model, classes, names, quotes)
    repairs = overview.repairs(model)
    to_check = overview.open_findings(findings, repairs)
    rules, answers = cards.by_attention(to_check), overview.answer_checks(model)
    leading = overview.leading_class(audit, model) if audit else None
    suggested = cards.suggested() if quotes else []
    experts = overview.experts(model)
    disputes = experts.disputes if experts else []
    quoted = [each.Index for each in answers.doubtful + answers.leaned_on + disputes]
    quoted += [row for each, _ in suggested for row in each.examples]
    spelt = [*classes, *names.values(), *cards.lfs, *map(str, cards.columns), *cards.changes["parameter"]]
    spelt += filter(None, map(_name, (table, rules_file)))
    return _template("report.html").render(
        classes=classes,
        keyed=max(map(_width, classes)) > MAX_LANE_NAME,
        names=names,
        **about,
        of_tag=False,
        rules_file=_name(rules_file),
        labels=overview.label_counts(model),
        is_skewed=leading is not None,
        at_stake=overview.classes_at_stake(audit, leading) if audit else [],
        repairs=repairs,
        silence=overview.silence(model),
        suggested=suggested,
        right_to_left=_right_to_left(spelt),
        advice=formatting.advice(model, classes) if answers.total else "",
        progress=model.progress() if answers.total else None,
        costs=overview.costs(model),
        answers=answers,
        texts=cards.texts(quoted),
        experts=experts,
        features=[str(column_of(each)) for each in model.features],
        feature_share=model.feature_share() if model.features else 0.0,
        method=model.method,
        findings=list(to_check.itertuples()),
        moved=int((cards.changes["before"] != cards.changes["after"]).sum()),
        thresholds=len(cards.changes),
        rules=rules,
        anchors={rule.summary.rule: rule.anchor for rule in rules},
        refined=refined_values(list(cards.lfs.values())),
    )


def _tags_html(model: Any, names: Mapping[str, str], quotes: bool, about: dict[str, Any]) -> str:
    labels, lines, has_key = model.labels(), [], True
    columns = map(str, model._fitted_pool().data.columns)
    right_to_left = _right_to_left([*model.tags, *names.values(), *columns, about["table"] or ""])
    for number, tag in enumerate(model.tags, 1):
        own, classes = model[tag], [f"not {tag}", tag]
        line = {"name": tag, "rows": int(labels[tag].sum()), "answered": int(own.answers.sum())}
        line |= {"findings": [], "cards": ""}
        if own.lfs:
            repairs = overview.repairs(own)
            findings = overview.open_findings(own.findings(classes, names), repairs)
            rules = RuleCards(own, classes, names, quotes).by_attention(findings)
            is_plotted = any(rule.thresholds for rule in rules)
            cards = _template("tag_rules.html").render(
                of_tag=True,
                labels={"rows": len(labels)},
                has_key=has_key and is_plotted,
                classes=classes,
                keyed=_width(classes[0]) > MAX_LANE_NAME,
                rules=[rule._replace(anchor=f"tag-{number}-{rule.anchor}") for rule in rules],
                repairs=repairs,
                answers={"total": len(own.answers)},
                moved=True,
                audit=about["audit"],
                right_to_left=right_to_left,
            )
            line |= {"findings": list(findings["kind"].unique()), "cards": Markup(cards)}
            has_key &= not is_plotted
        lines.append(line)
    answered = len(model.answers)
    return _template("tags.html").render(
        **about,
        tags=lines,
        rows=len(labels),
        answered=answered,
        disputes=list(model.disputes().index),
        most_ids=overview.MAX_DISPUTES,
        advice=formatting.advice(model, model.tags) if answered else "",
        is_settled=answered and model.progress().settled,
        right_to_left=right_to_left,
    )


def compact_html(model: InspectableModel) -> str:
    """A short fragment for notebooks: the largest changes and the first findings."""
    summary, changes = model.rule_summary(), model.changes()
    by_size = changes.sort_values("votes_changed", ascending=False, kind="stable")
    columns = map(str, model._fitted_pool().data.columns)
    return _template("compact.html").render(
        answered=len(model.answers),
        rules=list(summary.itertuples()),
        summary_of={rule.rule: rule for rule in summary.itertuples()},
        changes=list(by_size.head(MAX_LINES_IN_A_NOTEBOOK).sort_index().itertuples()),
        thresholds=len(changes),
        findings=list(overview.open_findings(model.findings(), overview.repairs(model)).itertuples()),
        right_to_left=_right_to_left([*columns, *summary["rule"]]),
        most=MAX_LINES_IN_A_NOTEBOOK,
    )


def _name(origin: Named | None) -> str | None:
    return PurePath(origin).name if isinstance(origin, os.PathLike) else origin


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def _right_to_left(names: Sequence[str]) -> re.Pattern[str]:
    """Matches such of these names whole, digits and brackets too, and otherwise any run of such words."""
    spellings = {each for name in names for each in (name, formatting.column_name(name, {}))}
    known = sorted((name for name in spellings if re.search(RIGHT_TO_LEFT, name)), key=len, reverse=True)
    options = [*map(re.escape, known), f"{RIGHT_TO_LEFT}+(?:[ _]+{RIGHT_TO_LEFT}+)*"]
    return re.compile(f"({'|'.join(options)})")


@jinja2.pass_context
def _isolated(context: Any, text: str) -> Markup:
    """Keep right-to-left words from reordering the numbers and signs beside them."""
    pieces = context["right_to_left"].split(text)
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
        evidence=formatting.suggestion_in_words,
        span=formatting.span,
        counted=counted,
        column=formatting.column_name,
        thousands="{:,}".format,
        isolated=_isolated,
    )
    environment.tests.update(known=formatting.is_known, telling=formatting.is_telling)
    return environment.get_template(name)
