"""`warm label`: a table, its rules and the answers so far in; labels out."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say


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
    from warm_snorkel.cli.job import check_report, open_job
    from warm_snorkel.cli.terminal import summary
    from warm_snorkel.files import check_outputs, check_table_format, write_labels
    from warm_snorkel.files.settings import DEFAULTS, Settings

    check_outputs([out, report], [table, rules, *(answers or ())])
    check_table_format(out)
    flags = Settings(id=id_column, features=features, gold=gold, method=method, seed=seed)
    job = open_job(table, rules, flags, answers or ())
    check_report(report, job.method)
    given = job.answers()
    if job.settings.features != DEFAULTS.features:
        job.choose_columns(given.known)

    model = job.model()
    model.fit(job.table, progress_bar=sys.stderr.isatty())
    model.teach(given.taught)
    # The audit measures the model before its own answers are taught.
    summary.show_audit(model, given.audit)
    model.teach(given.audit)
    labels = model.labels()
    write_labels(labels, out, classes=job.rules.classes, id_name=job.key_name)

    if len(model.answers):
        summary.show_changes(model)
    summary.show_findings(model)
    summary.show_labels(labels, job.rules.classes, len(model.answers))
    if not len(model.answers):
        say("To refine the rules, collect some answers with warm ask.")
    summary.show_progress(model, audited=bool(given.audit))
    if report:
        model.report(report, classes=job.rules.classes)
    say(f"Wrote {out}" + (f" and {report}." if report else "."))
