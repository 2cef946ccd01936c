"""`warm predict`: label new rows with a saved model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from warm_snorkel.cli.commands import options


@options.taking("id", "encoding", "costs")
def predict(
    context: typer.Context,
    table: options.Table,
    model: Annotated[Path, typer.Option(metavar="FILE", help="The model that warm label --save wrote.")],
    out: options.Out,
    rules: options.Rules = None,
    **flags: Any,
) -> None:
    """Label new rows with a saved model, and warn if they look unlike the rows that it learned from."""
    from warm_snorkel.cli.terminal import summary
    from warm_snorkel.files import check_table_format, write_labels
    from warm_snorkel.files.overwriting import writing
    from warm_snorkel.files.settings import Settings
    from warm_snorkel.frontend.saved_model import open_with_model

    context.with_resource(writing([out], [table, rules, model]))
    check_table_format(out)
    task, loaded = open_with_model(table, rules, Settings.from_flags(flags), model)
    labels = loaded.labels(task.table)
    write_labels(labels, out, classes=task.rules.classes, id_name=task.key_name)
    summary.show_labels(labels, task.rules.classes, len(loaded.answers))
    summary.show_written(out)
