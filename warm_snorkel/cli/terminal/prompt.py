"""One question on the terminal: the row, the rules' votes, and the key that answers it."""

import sys
from collections.abc import Hashable
from enum import Enum
from typing import Any

import pandas as pd
import typer
from rich.columns import Columns
from rich.console import Console
from rich.text import Text

from warm_snorkel.cli.job import Job
from warm_snorkel.cli.terminal.console import printable, say, show_table
from warm_snorkel.files.feature_columns import named_features
from warm_snorkel.files.parsing.opening import cell_text
from warm_snorkel.report.formatting import count
from warm_snorkel.utils.names import find_column, fold

SHORT_VALUE = 24
MAX_VOTES = 12


class Command(Enum):
    SKIP = "s"
    UNDO = "u"
    QUIT = "q"


class Screen:
    """Shows questions and reads replies."""

    def __init__(self, job: Job, *, show: str | None, blind: bool) -> None:
        self.job = job
        self.blind = blind
        self.chosen = [find_column(name, job.table.columns, "for --show") for name in named_features(show)]
        # Digits as names ("1", "2", "3") must not be mistaken for the ids 0, 1, 2.
        names = job.class_names
        self.keys = names if any(name.isdigit() for name in names) else [*map(str, range(len(names)))]

    def show(self, title: str, row: Hashable, model: Any) -> None:
        console = Console()
        console.print()
        console.rule(Text(printable(f"{title}: {self.job.key_name} {row}"), "bold"), align="left")
        record = self.job.table.loc[[row]]
        hidden = self.job.hidden
        columns = self.chosen or [name for name in record.columns if name not in hidden]
        cells = {name: _value(record[name].iloc[0]) for name in columns}
        fields = {
            name: Text.assemble((printable(f"{name}: "), "dim"), (printable(cell), "bold"))
            for name, cell in cells.items()
        }
        short = [fields.pop(name) for name, cell in cells.items() if len(cell) <= SHORT_VALUE]
        if short:
            console.print(Columns(short, padding=(0, 3), column_first=True))
        for field in fields.values():
            console.print(field)
        if not self.chosen and (more := len(self.job.likely_gold)):
            say(f"{count(more, 'column')} hidden as likely gold labels; --show chooses the columns.", "dim")
        say()
        if not self.blind:
            self._show_votes(row, record, model)

    def reply(self) -> int | Command:
        """A class id or a command: one key on a terminal, otherwise one line."""
        names = self.job.class_names
        by_key = sys.stdin.isatty() and all(len(key) == 1 and key.isdigit() for key in self.keys)
        replies: dict[str, int | Command] = {fold(key): number for number, key in enumerate(self.keys)}
        if not by_key:
            replies |= {command.name.lower(): command for command in Command}
            replies |= {fold(name): number for number, name in enumerate(names)}
        choices = [
            key if key == name else f"{key} {name}" for key, name in zip(self.keys, names, strict=True)
        ]
        for command in Command:
            # A class may be called "S"; the command is then typed in full.
            has_key = replies.setdefault(command.value, command) is command
            choices.append(f"{command.value} {command.name.lower()}" if has_key else command.name.lower())
        say("   ".join(choices) + ("" if by_key else "   (then Enter)"), "cyan")
        while True:
            try:
                typed = fold(typer.getchar() if by_key else input())
            except EOFError:
                return Command.QUIT
            if typed in replies:
                return replies[typed]
            if typed:
                say(f"{typed!r} is not one of the choices.", "yellow")

    def _show_votes(self, row: Hashable, record: pd.DataFrame, model: Any) -> None:
        if hasattr(model, "explain"):
            explained = model.explain(row).head(len(self.job.rules.lfs))
            votes = list(zip(explained["rule"], explained["vote"], explained["because"], strict=True))
        else:
            votes = [(lf.name, vote, "") for lf, vote in zip(model.lfs, model.votes(record)[0], strict=True)]
        cast = [(rule, self.job.class_names[vote], because) for rule, vote, because in votes if vote >= 0]
        if cast:
            show_table(["Rule", "Vote", "Because"], cast[:MAX_VOTES], text_columns=3)
        if len(cast) > MAX_VOTES:
            rest = pd.Series([vote for _, vote, _ in cast[MAX_VOTES:]]).value_counts()
            say(f"Other votes: {', '.join(f'{number} for {vote}' for vote, number in rest.items())}.", "dim")
        if len(cast) < len(votes):
            say(f"No vote from {count(len(votes) - len(cast), 'rule')}." if cast else "No rule votes.", "dim")


def _value(value: Any) -> str:
    text = cell_text(value)
    return f"{value:.10g}" if isinstance(value, float) and "." in text else text or "(empty)"
