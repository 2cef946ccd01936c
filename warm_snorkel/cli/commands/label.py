"""`warm label`: a table, its rules and the answers so far in; labels out."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say, tell


def label(
    table: options.Table,
    rules: options.Rules,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The labels: .csv, .tsv, .xlsx, .parquet or .jsonl.")
    ],
    answers: options.Answers = None,
    id_column: options.Id = None,
    features: options.Features = None,
    report: options.Report = None,
    gold: options.HiddenGold = None,
    method: options.MethodIfGiven = None,
    seed: options.Seed = None,
) -> None:
    """Refine the rules on the answers so far, and label every row."""
    from warm_snorkel.cli.terminal import summary
    from warm_snorkel.files import check_outputs, check_table_format, write_labels
    from warm_snorkel.files.settings import DEFAULTS, Settings
    from warm_snorkel.frontend.task import open_task

    check_outputs([out, report], [table, rules, *(answers or ())])
    check_table_format(out)
    flags = Settings(id=id_column, features=features, gold=gold, method=method, seed=seed)
    task = open_task(table, rules, flags, answers or ())
    tell(task.notes)
    if report:
        task.require_refining("--report")
    given = task.answers()
    if task.settings.features != DEFAULTS.features:
        tell(task.columns.update(given.known))

    model = task.model()
    model.fit(task.table, progress_bar=sys.stderr.isatty())
    model.teach(given.taught)
    # The audit measures the model before its own answers are taught.
    if task.refines:
        summary.show_audit(model, given.audit)
    model.teach(given.audit)
    labels = model.labels()
    write_labels(labels, out, classes=task.rules.classes, id_name=task.key_name)

    if task.refines:
        if len(model.answers):
            summary.show_changes(model)
        summary.show_findings(model)
    summary.show_labels(labels, task.rules.classes, len(model.answers))
    if not len(model.answers):
        say("To refine the rules, collect some answers with warm ask.")
    elif task.refines:
        summary.show_progress(model, audited=bool(given.audit))
    if report:
        model.report(report, classes=task.rules.classes)
    say(f"Wrote {out}" + (f" and {report}." if report else "."))
