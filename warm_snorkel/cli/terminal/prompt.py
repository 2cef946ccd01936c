"""One question on the terminal: the row, the rules' votes, and the key that answers it."""

import sys
from collections import Counter
from collections.abc import Hashable
from enum import Enum
from typing import Any

from rich.columns import Columns
from rich.console import Console
from rich.text import Text

from warm_snorkel.cli.terminal.console import printable, read_reply, say, show_table
from warm_snorkel.files.feature_columns import named_features
from warm_snorkel.frontend.task import Task
from warm_snorkel.sitting import display
from warm_snorkel.sitting.session import class_keys
from warm_snorkel.utils.names import counted, find_column, fold

SHORT_VALUE = 24


class Command(Enum):
    SKIP = "s"
    UNDO = "u"
    QUIT = "q"
    CORRECT = "c"


class Screen:
    """Shows questions and reads replies."""

    def __init__(self, task: Task, *, blind: bool) -> None:
        self.task = task
        self.blind = blind
        self.chosen = [
            find_column(name, task.table.columns, "for --show") for name in named_features(task.settings.show)
        ]
        self.keys = class_keys(task.class_names)
        self._offered: list[int] = []

    def show(self, title: str, row: Hashable, model: Any) -> None:
        self._offered = display.short_list(model, row, blind=self.blind)
        console = Console()
        console.print()
        console.rule(Text(printable(f"{title}: {self.task.key_name} {row}"), "bold"), align="left")
        record = self.task.pool.loc[[row]]
        hidden = self.task.hidden
        columns = self.chosen or [name for name in record.columns if name not in hidden]
        votes = self.task.rules.votes if self.blind else []
        cells = {name: display.cell(record[name].iloc[0]) for name in columns if name not in votes}
        fields = {
            name: Text.assemble((printable(f"{name}: "), "dim"), (printable(cell), "bold"))
            for name, cell in cells.items()
        }
        short = [fields.pop(name) for name, cell in cells.items() if len(cell) <= SHORT_VALUE]
        if short:
            console.print(Columns(short, padding=(0, 3), column_first=True))
        for field in fields.values():
            console.print(field)
        if not self.chosen and (more := len(self.task.columns.likely_gold)):
            say(f"{counted(more, 'column')} hidden as likely gold labels; --show chooses the columns.", "dim")
        say()
        if not self.blind:
            self._show_votes(display.row_votes(model, row))

    def reply(self) -> int | Command:
        """A class id or a command: one key on a terminal, otherwise one line."""
        names = self.task.class_names
        replies: dict[str, int | Command] = {fold(key): number for number, key in enumerate(self.keys)}
        replies |= {command.name.lower(): command for command in Command}
        by_key = all(len(key) == 1 and key.isdigit() for key in self.keys)
        if not (by_key and sys.stdin.isatty()):
            replies |= {fold(name): number for number, name in enumerate(names)}
        replies.setdefault("?", Command.SKIP)
        every = [key if key == name else f"{key} {name}" for key, name in zip(self.keys, names, strict=True)]
        choices = [every[at] for at in self._offered]
        if len(choices) < len(every):
            choices.append(f"(for the other {len(every) - len(choices):,}, type part of a name)")
        for command in Command:
            # A class may be called "S"; the command is then typed in full.
            has_key = replies.setdefault(command.value, command) is command
            choices.append(f"{command.value} {command.name.lower()}" if has_key else command.name.lower())

        def search(typed: str) -> list[str]:
            return [
                each for each, name in zip(every, names, strict=True) if not by_key and typed in fold(name)
            ]

        return read_reply(choices, replies, Command.QUIT, by_key=by_key, search=search)

    def _show_votes(self, votes: list[display.Vote]) -> None:
        cast = [(rule, self.task.class_names[vote], because) for rule, vote, because in votes]
        if cast:
            show_table(["Rule", "Vote", "Because"], cast[: display.MAX_VOTES], text_columns=3)
        if rest := Counter(vote for _, vote, _ in cast[display.MAX_VOTES :]).most_common():
            say(f"Other votes: {', '.join(f'{number} for {vote}' for vote, number in rest)}.", "dim")
        if silent := len(self.task.rules.lfs) - len(cast):
            say(f"No vote from {counted(silent, 'rule')}." if cast else "No rule votes.", "dim")
