"""`warm label`: a table, its rules and the answers so far in; labels out."""

from pathlib import Path
from typing import Annotated, Any

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say, tell


@options.taking(*options.JOB, *options.MODEL, "encoding")
def label(
    context: typer.Context,
    table: options.Table,
    out: options.Out,
    rules: options.Rules = None,
    answers: options.Answers = None,
    report: options.Report = None,
    quotes: options.Quotes = True,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the model, for warm predict.")
    ] = None,
    write_rules: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the rules file with the refined numbers.")
    ] = None,
    **flags: Any,
) -> None:
    """Refine the rules on the answers so far, and label every row."""
    from warm_snorkel.cli.terminal import summary
    from warm_snorkel.files import check_table_format, write_labels
    from warm_snorkel.files.overwriting import writing
    from warm_snorkel.files.settings import Settings
    from warm_snorkel.frontend.opening import open_task
    from warm_snorkel.frontend.refined_rules import source_of, write_refined_rules
    from warm_snorkel.frontend.saved_model import save_model

    inputs = [table, rules, *(answers or ())]
    context.with_resource(writing([out, report, write_rules], inputs, model=save))
    check_table_format(out)
    task = open_task(table, rules, Settings.from_flags(flags), answers or ())
    if report:
        task.settings.require_refining("--report")
    if write_rules:
        task.settings.require_refining("--write-rules")
        source_of(task)
    given, names = task.answers(), task.class_names
    tell(task.choose_features(given.known))

    model = task.fitted_model()
    given.teach_all(model)
    if given.audit and task.settings.refines:
        summary.show_audit(model.last_audit, names)
    labels = model.labels()
    write_labels(labels, out, classes=task.rules.classes, id_name=task.key_name)
    if save:
        save_model(task, model, save)
    if report:
        task.write_report(model, report, quotes=quotes)
    notes = write_refined_rules(task, model, given.known, write_rules) if write_rules else []
    notes += task.keep_rows()

    if task.settings.refines:
        summary.show_rules(model, names, task.rules.names)
    summary.show_annotators(model, task.key_name)
    summary.show_labels(labels, task.rules.classes, len(model.answers))
    if not len(model.answers):
        say("To refine the rules, collect some answers with warm ask.")
    elif task.settings.refines:
        summary.show_advice(model, task.key_name, names, audited=bool(given.audit))
    tell(notes)
    summary.show_written(out, report, save, write_rules)
