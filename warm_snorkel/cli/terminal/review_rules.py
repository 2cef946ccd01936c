"""The model's suggestions on the terminal, each to accept or reject."""

from typing import Any

import pandas as pd

from warm_snorkel.cli.terminal.console import choose, say, show_example
from warm_snorkel.frontend.task import Task
from warm_snorkel.report.formatting import suggestion_in_words
from warm_snorkel.sitting.display import cell


def review(task: Task, found: pd.DataFrame, *, asks: bool) -> list[Any]:
    """Show each suggestion, and return those to keep: all of them, unless it `asks`."""
    kept = []
    suggestions: list[Any] = list(found.itertuples())
    for number, each in enumerate(suggestions, 1):
        say()
        say(f"Rule {number} of {len(found)}: {each.rule.name}, for {task.class_names[each.votes]}", "bold")
        if asks:
            say(each.source.partition("\n\n\n")[2])
        say(suggestion_in_words(each))
        columns = list(dict.fromkeys(test.column for test in each.conditions if test.kind != "rule"))
        for row, cells in task.pool.loc[each.examples, columns].iterrows():
            text = ", ".join(f"{name}: {cell(value)}" for name, value in cells.items())
            show_example(text, f"{task.key_name} {row}, ")
        reply = choose("Add it to the rules?", "yes", "no") if asks else "yes"
        if reply == "quit":
            break
        if reply == "yes":
            kept.append(each)
    say()
    return kept
