"""One question on the terminal: the row, the rules' votes, and the key that answers it."""

import os
import string
import sys
from collections import Counter
from collections.abc import Hashable
from contextlib import suppress
from enum import Enum
from typing import Any
from urllib.parse import quote

from rich.columns import Columns
from rich.console import Console
from rich.style import Style
from rich.text import Text

from warm_snorkel.cli.terminal.console import printable, read_reply, say, show_table
from warm_snorkel.errors import WarmError
from warm_snorkel.files.settings import named_features
from warm_snorkel.files.tags import tags_in
from warm_snorkel.frontend.task import Task
from warm_snorkel.sitting import display
from warm_snorkel.sitting.session import class_keys
from warm_snorkel.utils.images import image_path
from warm_snorkel.utils.names import NO_TAGS, Label, counted, find_column, fold

SHORT_VALUE = 24


class Command(Enum):
    SKIP = "s"
    UNDO = "u"
    QUIT = "q"
    CORRECT = "c"


class Screen:
    """Shows questions and reads replies."""

    def __init__(self, task: Task, *, blind: bool) -> None:
        self.task, self.blind = task, blind
        settings, columns = task.settings, task.table.columns
        self.chosen = [find_column(name, columns, "for --show") for name in named_features(settings.show)]
        self.image = settings.image and find_column(settings.image, columns, "for --image")
        self.keys = class_keys(task.class_names)
        self._offered: list[int] = []

    def show(self, title: str, row: Hashable, model: Any, shown_model: Any) -> None:
        self._offered = display.short_list(model, row, len(self.keys), blind=self.blind)
        console = Console()
        console.print()
        console.rule(Text(printable(f"{title}: {self.task.key_name} {row}"), "bold"), align="left")
        record = self.task.pool.loc[[row]]
        hidden = self.task.hidden
        columns = self.chosen or [name for name in record.columns if name not in hidden]
        apart = [self.image, *(self.task.rules.votes if self.blind else ())]
        if self.image:
            console.print(self._link(self.image, record[self.image].iloc[0]), soft_wrap=True)
        cells = {name: display.cell(record[name].iloc[0]) for name in columns if name not in apart}
        fields = {
            name: Text.assemble((printable(f"{name}: "), "dim"), (printable(cell), "bold"))
            for name, cell in cells.items()
        }
        short = [fields.pop(name) for name, cell in cells.items() if len(cell) <= SHORT_VALUE]
        if short:
            console.print(Columns(short, padding=(0, 3), column_first=True))
        for field in fields.values():
            console.print(field)
        more = len(self.task.columns.likely_gold)
        if more and not self.chosen:
            say(f"{counted(more, 'column')} hidden as likely gold labels; --show chooses the columns.", "dim")
        say()
        if not self.blind:
            self._show_votes(display.row_votes(shown_model, row, self.task.class_names))

    def reply(self) -> Label | Command:
        """A class id or a command: one key on a terminal, otherwise one line. Tags always take a line."""
        names, has_tags = self.task.class_names, self.task.rules.has_tags
        replies: dict[str, Any] = {fold(key): number for number, key in enumerate(self.keys)}
        replies |= {command.name.lower(): command for command in Command}
        by_key = not has_tags and all(len(key) == 1 and key.isdigit() for key in self.keys)
        if not (by_key and sys.stdin.isatty()):
            replies |= {fold(name): number for number, name in enumerate(names)}
        replies.setdefault("?", Command.SKIP)
        every = [key if key == name else f"{key} {name}" for key, name in zip(self.keys, names, strict=True)]
        choices = [every[at] for at in self._offered]
        if len(choices) < len(every):
            choices.append(f"(for the other {len(every) - len(choices):,}, type part of a name)")
        if has_tags:
            say("Type all the row's tags, by key or by name, with commas between them.", "cyan")
            replies = {typed: (names[at],) if isinstance(at, int) else at for typed, at in replies.items()}
            choices.append("n none of these" if replies.setdefault("n", ()) == () else NO_TAGS)
        for command in Command:
            # A class may be called "S"; the command is then typed in full.
            has_key = replies.setdefault(command.value, command) is command
            choices.append(f"{command.value} {command.name.lower()}" if has_key else command.name.lower())

        def search(typed: str) -> list[str]:
            if by_key:
                return []
            part = typed.rpartition(",")[2].strip() if has_tags else typed
            return [each for each, name in zip(every, names, strict=True) if part in fold(name)]

        return read_reply(choices, replies, Command.QUIT, by_key=by_key, search=search, parse=self._tags_in)

    def _tags_in(self, typed: str) -> tuple[str, ...] | None:
        if not self.task.rules.has_tags:
            return None
        names = dict(zip(self.keys, self.task.class_names, strict=True))
        parts = typed.split() if all(map(names.get, typed.split())) else typed.split(",")
        with suppress(WarmError):
            return tags_in(";".join(names.get(part.strip(), part) for part in parts), [*names.values()])
        return None

    def _link(self, name: str, cell: Any) -> Text:
        text, style = display.cell(cell), Style(bold=True)
        if isinstance(cell, str) and cell.startswith(("http://", "https://")):
            style += Style(link=quote(cell, safe=string.punctuation))
        elif isinstance(cell, str) and os.path.isfile(path := image_path(cell, self.task.sheet.path.parent)):
            text, style = str(path), style + Style(link=path.absolute().as_uri())
        elif isinstance(cell, str) and cell:
            text += " (no such file)"
        return Text.assemble((printable(f"{name}: "), "dim"), (printable(text), style))

    def _show_votes(self, cast: list[display.Vote]) -> None:
        shown = cast[: display.MAX_VOTES]
        if any(each.because for each in shown):
            columns = dict.fromkeys(self.task.rules.votes, "its column says so")
            lines = [(rule, vote, because or columns.get(rule, "")) for rule, vote, because in shown]
            show_table(["Rule", "Vote", "Because"], lines, text_columns=3)
        elif shown:
            show_table(["Rule", "Vote"], [each[:2] for each in shown], text_columns=2)
        if rest := Counter(vote for _, vote, _ in cast[display.MAX_VOTES :]).most_common():
            say(f"Other votes: {', '.join(f'{number} for {vote}' for vote, number in rest)}.", "dim")
        if silent := len(self.task.rules.lfs) - len(cast):
            say(f"No vote from {counted(silent, 'rule')}." if cast else "No rule votes.", "dim")
