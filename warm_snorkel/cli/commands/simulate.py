"""`warm simulate`: learning curves on a table whose labels are known."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from warm_snorkel.cli.commands import options
from warm_snorkel.cli.terminal.console import say, show_table, tell

if TYPE_CHECKING:
    import pandas as pd

    from warm_snorkel.frontend.task import Task

LINES = 7
GOLD = options.text("COL", "The column of true classes, which gives the answers.")


@options.taking(*options.JOB, *options.MODEL, "encoding", gold=GOLD)
def simulate(
    context: typer.Context,
    table: options.Table,
    rules: options.Rules = None,
    answers: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Take the settings that warm ask used for this file."),
    ] = None,
    questions: Annotated[int, typer.Option(min=1, metavar="N", help="How many answers to simulate.")] = 30,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Score the mean accuracy over classes.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the whole curves as a table.")
    ] = None,
    report: options.Report = None,
    quotes: options.Quotes = True,
    **flags: Any,
) -> None:
    """Answer from gold labels, and compare with Snorkel, majority vote and active learning."""
    from warm_snorkel import ColumnarLFApplier
    from warm_snorkel import simulation as sim
    from warm_snorkel.cli.terminal import summary
    from warm_snorkel.files import check_table_format, write_table
    from warm_snorkel.files.overwriting import writing
    from warm_snorkel.files.settings import Settings
    from warm_snorkel.frontend.opening import open_task

    context.with_resource(writing([out, report], [table, rules, *(answers or ())]))
    if out:
        check_table_format(out)
    task = open_task(table, rules, Settings.from_flags(flags), answers or (), simulating=True)
    method, seed = task.settings.method, task.settings.seed or 0
    if report:
        task.settings.require_refining("--report")
    if task.settings.gold is None:
        raise typer.BadParameter("name the column of true classes.", param_hint="--gold")
    truth = task.gold()
    tell(task.choose_features(dict(zip(task.table.index[truth >= 0], truth[truth >= 0], strict=True))))

    model = task.model()
    if task.fit_options:  # a later fit keeps them
        model.fit(task.table, progress_bar=False, **task.fit_options)
    name = {"bayes": "WARM", "paper": "WARM (paper)"}.get(str(method), method)
    steps = sim.simulated_answers(model, task.table, truth, questions)
    curves = sim.learning_curve(steps, truth, balanced=balanced).to_frame(name)

    k = task.cardinality
    L = ColumnarLFApplier(task.rules.voting_lfs).apply(task.table, progress_bar=False)
    if L.shape[1] >= sim.MIN_SNORKEL_RULES:
        curves["Snorkel"] = sim.accuracy(sim.snorkel(L, k, seed=seed), truth, balanced=balanced)
    if task.rules.lfs:
        curves["Majority vote"] = sim.accuracy(sim.majority_vote(L, k), truth, balanced=balanced)
    columns = _peer_columns(task)
    if not columns.empty:
        for peer, steps in sim.peers(columns, L, truth, k, questions, seed=seed):
            curves[peer] = sim.learning_curve(steps, truth, balanced=balanced)

    measure = "Balanced accuracy" if balanced else "Accuracy"
    say(f"{measure} on {(truth >= 0).sum():,} rows, with simulated answers:\n")
    last = int(curves.index[-1])
    shown = curves.loc[sorted({round(last * line / (LINES - 1)) for line in range(LINES)})]
    percents = shown.map(lambda score: f"{score:.1%}", na_action="ignore").fillna("-")
    show_table(["Answers", *curves.columns], percents.itertuples(), text_columns=0)
    if "Snorkel" not in curves:
        say("Snorkel's label model is left out, because it needs three rules.")
    inputs = "the features" if task.columns.features else "all the columns"
    say(
        f"Active learning (a logistic regression), Forest and SVM learn from {inputs}, without the rules. "
        "By hand is a regression that starts from the rules' majority vote.\n"
    )
    if task.settings.refines:
        summary.show_rules(model, task.class_names, task.rules.names)
    if out:
        write_table(curves.reset_index(), out)
    if report:
        task.write_report(model, report, quotes=quotes, simulated=True)
    if out or report:
        summary.show_written(out, report)


def _peer_columns(task: "Task") -> "pd.DataFrame":
    """What the model learns from, embeddings included; without features, all but id, gold and votes."""
    from warm_snorkel.utils.validation import column_of

    barred = [*task.hidden, *task.columns.giving_answers, *task.rules.votes]
    features = task.columns.features or [name for name in task.table.columns if name not in barred]
    vectors = {
        repr(each): list(each.vectors(task.table[each.column], progress_bar=False))
        for each in features
        if not isinstance(each, str)
    }
    return task.table[[*map(column_of, features)]].assign(**vectors)
