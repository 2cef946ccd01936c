"""`warm demo`: the whole loop on scikit-learn's breast cancer data."""

from pathlib import Path
from typing import Annotated

import typer

from warm_snorkel.cli.terminal.console import say, show_table

ANSWERS, AUDITED = 30, 50


def demo(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for labels.csv and report.html.")
    ] = Path("demo-output"),
) -> None:
    """Refine five rough rules for breast cancer from 30 simulated answers, and audit the labels."""
    say("Loading the Wisconsin diagnostic breast cancer data and five rough rules...")
    from warm_snorkel import ColumnarLFApplier, WARMLabelModel
    from warm_snorkel import simulation as sim
    from warm_snorkel.cli.terminal import summary
    from warm_snorkel.datasets import demo_table
    from warm_snorkel.datasets.breast_cancer_rules import classes, lfs
    from warm_snorkel.files import write_labels
    from warm_snorkel.files.overwriting import writing
    from warm_snorkel.report import write_report

    out.mkdir(parents=True, exist_ok=True)
    labels, report = out / "labels.csv", out / "report.html"
    context.with_resource(writing([labels, report], []))
    table = demo_table()
    diagnosis = table.pop("diagnosis").map(classes.index)
    gold = diagnosis.to_numpy()
    votes = ColumnarLFApplier(lfs).apply(table, progress_bar=False)
    plain = WARMLabelModel(lfs=lfs)
    featured = WARMLabelModel(lfs=lfs, features=list(table.columns))

    scores = [("Snorkel", 0, sim.accuracy(sim.snorkel(votes, len(classes)), gold))]
    for name, model in [("WARM", plain), ("WARM with features", featured)]:
        curve = sim.learning_curve(sim.simulated_answers(model, table, gold, ANSWERS), gold)
        scores.append((name, len(model.answers), curve.iloc[-1]))

    say(f"\nAccuracy on all {len(table)} rows. The answers are simulated from the gold labels.\n")
    show_table(["Method", "Answers", "Accuracy"], [(name, n, f"{score:.1%}") for name, n, score in scores])
    say("The thresholds of WARM with features, in their columns' units:\n")
    summary.show_rules(featured, classes)
    say()
    summary.show_audit(featured.audit(diagnosis.reindex(featured.audit_sample(AUDITED))), classes)
    write_labels(featured.labels(), labels, classes=classes, id_name="row")
    write_report(
        featured, report, classes=classes, table="Wisconsin diagnostic breast cancer data", simulated=True
    )
    summary.show_written(labels, report)
