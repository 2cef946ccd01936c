"""Gather what a model knows and fill the templates. Every value is escaped on its way in."""

import inspect
import os
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

from warm_snorkel.errors import WarmError
from warm_snorkel.report import formatting, plots
from warm_snorkel.report.findings import Finding, doubtful_answers, findings
from warm_snorkel.report.params_source import refined_values
from warm_snorkel.report.protocol import Reportable
from warm_snorkel.utils.atomic import replacing

MAX_PLOTS_IN_A_RULE = 8
MAX_LINES_IN_A_NOTEBOOK = 10


class ThresholdPanel(NamedTuple):
    """A line of `changes()` with its plots."""

    change: Any
    distribution: plots.Histogram | None
    trail: plots.ThresholdPath | None


class RuleCard(NamedTuple):
    """A line of `rule_summary()` with all that is said about it."""

    summary: Any
    anchor: str
    source: str
    findings: list[Finding]
    thresholds: list[ThresholdPanel]
    not_shown: int


def write_report(
    model: Reportable, path: str | os.PathLike[str], *, classes: Sequence[str] | None = None
) -> None:
    """Write the report on a fitted model, replacing `path` atomically. `classes` names the class ids."""
    page = report_html(model, classes=classes)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def report_html(model: Reportable, *, classes: Sequence[str] | None = None) -> str:
    """The report as one page, with no scripts and no links to anything outside it."""
    names = [f"class {number}" for number in range(model.cardinality)] if classes is None else classes
    if isinstance(names, str) or len(names) != model.cardinality:
        raise WarmError(
            f"classes must list one name for each of the {model.cardinality} classes; it is {names!r}."
        )
    names = [str(name) for name in names]
    summary, changes, labels = model.rule_summary(), model.changes(), model.labels()
    found = findings(summary, model.cardinality)
    rules = _rules(model, summary, changes, found, names)
    answered = len(model.answers)
    return _template("report.html").render(
        classes=names,
        rows=len(labels),
        answered=answered,
        sizes=labels["label"].value_counts().to_dict(),
        no_evidence=int((labels["source"] == "no evidence").sum()),
        moved=int((changes["before"] != changes["after"]).sum()),
        thresholds=len(changes),
        progress=model.progress() if answered else None,
        findings=found,
        doubtful=list(doubtful_answers(model.surprises(), model.cardinality).itertuples())
        if answered
        else [],
        rules=rules,
        anchors={rule.summary.rule: rule.anchor for rule in rules},
        refined=refined_values(model.lfs or []),
    )


def compact_html(model: Reportable) -> str:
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
        findings=findings(summary, model.cardinality),
        most=MAX_LINES_IN_A_NOTEBOOK,
    )


def _rules(
    model: Reportable, summary: pd.DataFrame, changes: pd.DataFrame, found: list[Finding], classes: list[str]
) -> list[RuleCard]:
    answers = model.answers
    paths: dict[Any, pd.DataFrame] = {}
    if len(answers) and len(changes):
        plotted = changes.groupby("rule").head(MAX_PLOTS_IN_A_RULE)[["rule", "parameter"]]
        paths = dict(iter(model.threshold_paths().merge(plotted).groupby(["rule", "parameter"])))

    def threshold(change: Any) -> ThresholdPanel:
        values = model.compared_values(change.rule, change.parameter)
        path = paths.get((change.rule, change.parameter))
        spread = trail = None
        if values is not None:
            spread = plots.histogram(values, [change.before, change.after], answers, classes)
        if path is not None:
            # Drawn against its interval, a wobble that means nothing looks as small as it is.
            bounds = change.interval if formatting.is_known(change.interval) else ()
            if spread:
                bounds = np.clip(bounds, spread.axis.low, spread.axis.high)
            trail = plots.threshold_path(
                path["answers"].tolist(), path["value"].tolist(), [change.before, *bounds]
            )
        return ThresholdPanel(change, spread, trail)

    sources = {lf.name: _source(lf) for lf in model.lfs or ()}
    changes_of, findings_of = defaultdict(list), defaultdict(list)
    for change in changes.itertuples():
        changes_of[change.rule].append(change)
    for finding in found:
        findings_of[finding.rule].append(finding)
    lines: list[Any] = list(summary.itertuples())
    return [
        RuleCard(
            line,
            f"rule-{number}",
            sources.get(line.rule, ""),
            findings_of[line.rule],
            [threshold(change) for change in changes_of[line.rule][:MAX_PLOTS_IN_A_RULE]],
            max(0, len(changes_of[line.rule]) - MAX_PLOTS_IN_A_RULE),
        )
        for number, line in enumerate(lines, 1)
    ]


def _source(lf: Any) -> str:
    try:
        return textwrap.dedent(inspect.getsource(lf._f)).strip()  # Snorkel has no public name for the body
    except (OSError, TypeError):
        return ""


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("warm_snorkel.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        before=formatting.before,
        after=formatting.after,
        interval=formatting.interval,
        percent=formatting.percent,
        counted=formatting.count,
        thousands="{:,}".format,
    )
    environment.tests["known"] = formatting.is_known
    return environment.get_template(name)
