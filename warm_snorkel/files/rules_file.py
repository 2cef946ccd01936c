"""Load a rules file: Python with `lfs = [...]` and, optionally, `classes`, `settings` and others."""

import ast
import linecache
import os
import re
import sys
import traceback
import types
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import cloudpickle
import pandas as pd
from snorkel.labeling import LabelingFunction

from warm_snorkel.errors import WarmError
from warm_snorkel.files.rules_source import RuleSource, rule_sources
from warm_snorkel.files.settings import Settings
from warm_snorkel.files.tags import flat_rules, tags_cell, tags_in
from warm_snorkel.limits import MAX_CLASSES, check_limit
from warm_snorkel.model.data.renumbering import RenumberedRule, Renumbering
from warm_snorkel.rules import ColumnarLFApplier, Param
from warm_snorkel.utils.names import Label, fold, listing

WHOLE_NUMBER = re.compile(r"(\d{1,9})([.,]0+)?")
ROWS_AT_ONCE = 100_000  # the votes of a large table would take as much memory as the table


@dataclass(frozen=True)
class RulesFile:
    """What a rules file defines, and what a job's settings add to that. A job may have no such file."""

    path: Path | None
    lfs: list[LabelingFunction]
    classes: list[str] | None = None
    text_columns: list[str] = field(default_factory=list)
    sources: list[RuleSource] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    names: dict[str, str] = field(default_factory=dict)  # plain words for columns, in the report
    descriptions: dict[str, str] = field(default_factory=dict)  # of those classes that have one
    aliases: dict[str, int] | None = None  # what else stands for a class; by default its id
    votes: list[str] = field(default_factory=list)  # the columns whose rules end `lfs`
    renumbering: Renumbering | None = None  # of the file's own rules, once classes are merged or added
    rule_tags: list[str] | None = None  # the tag of each of `lfs`, if the `classes` are tags

    @property
    def has_tags(self) -> bool:
        return self.rule_tags is not None

    def label_in(self, cell: str, cardinality: int) -> Label:
        return tags_in(cell, self.classes or ()) if self.has_tags else self.class_id(cell, cardinality)

    def label_cell(self, label: Label, cardinality: int) -> str:
        return tags_cell(label) if isinstance(label, tuple) else self.class_names(cardinality)[label]

    @property
    def own_lfs(self) -> list[LabelingFunction]:
        return self.lfs[: len(self.lfs) - len(self.votes)]

    @property
    def voting_lfs(self) -> list[LabelingFunction]:
        """`lfs`, made to vote by the ids of `classes`."""
        own = [RenumberedRule(lf, self.renumbering) if self.renumbering else lf for lf in self.own_lfs]
        return own + self.lfs[len(own) :]

    @property
    def described(self) -> dict[str, str | None]:
        """Every class, with its description if it has one."""
        return {name: self.descriptions.get(name) for name in self.classes or ()}

    @property
    def file_name(self) -> str:
        return self.path.name if self.path else "a rules file"

    @cached_property
    def class_ids(self) -> dict[str, int]:
        """By each folded name, alias or id."""
        names = self.classes or []
        aliases = class_numbers(names) if self.aliases is None else self.aliases
        return aliases | {fold(name): at for at, name in enumerate(names)}

    def class_id(self, value: object, cardinality: int = MAX_CLASSES) -> int:
        """The id of a class that is given by its name, in any letter case, or by its id.

        Without `classes`, an id must be below `cardinality`.

        >>> rules = RulesFile(Path("rules.py"), [], ["healthy", "disease"])
        >>> rules.class_id(" Disease"), rules.class_id("0"), rules.class_id(1.0)
        (1, 0, 1)
        """
        text = fold(value)
        number = WHOLE_NUMBER.fullmatch(text)
        spellings = [text, number[1], str(int(number[1]))] if number else [text]
        for spelling in spellings:
            if spelling in self.class_ids:
                return self.class_ids[spelling]
        if not self.classes:
            found = int(number[1]) if number else {"false": 0, "true": 1}.get(text)
            if found is None:
                raise WarmError(
                    f"{str(value)[:60]!r} is not a class id. To use names, "
                    f"add classes = [...] to {self.file_name}."
                )
            if found >= cardinality:
                raise WarmError(
                    f"{found} is not a class: the rules give only 0 to {cardinality - 1}. "
                    f"If there are more, list them all as classes = [...] in {self.file_name}."
                )
            return found
        are_ids = all(self.class_ids.get(str(at)) == at for at in range(len(self.classes)))
        ids = f", or their ids 0 to {len(self.classes) - 1}" if are_ids else ""
        raise WarmError(f"{str(value)[:60]!r} is not a class. Use {listing(self.classes)}{ids}.")

    def cardinality(self, table: pd.DataFrame) -> int:
        """The number of classes: those in `classes`, or else up to the highest that a rule gives on `table`.

        Answers never raise the count, since a mistyped one would add a class in silence.
        """
        if self.classes:
            return len(self.classes)
        applier = ColumnarLFApplier(self.lfs)
        blocks = (table.iloc[at : at + ROWS_AT_ONCE] for at in range(0, len(table), ROWS_AT_ONCE))
        voted = [int(applier.apply(rows, progress_bar=False).max(initial=0)) for rows in blocks]
        declared = [getattr(lf, "label", None) or 0 for lf in self.lfs]
        count = max([1, *voted, *declared]) + 1
        check_limit("classes", count, MAX_CLASSES, "Rules must return class ids that count up from 0.")
        return count

    def class_names(self, cardinality: int) -> list[str]:
        """`classes`, or else the ids as text."""
        return self.classes or [str(number) for number in range(cardinality)]

    def mentions(self, column: str) -> bool:
        """Whether the file names `column`, in any letter case."""
        return fold(column) in self._spellings

    def words_beside(self, column: str) -> frozenset[str]:
        """The words of the rules that name `column`. No other rule has a say in how it is read."""
        spellings = self._spellings.get(fold(column), [])
        return frozenset().union(*(s.words for s in self.sources if not s.words.isdisjoint(spellings)))

    @property
    def reads(self) -> frozenset[str]:
        """The columns that a rule plainly takes from its row."""
        return frozenset().union(*(source.columns for source in self.sources))

    def match_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table`, with `Age` or `AGE` renamed to `age` if that is the only way the rules spell it."""
        renamed: dict[str, str] = {}
        for column in table.columns:
            spellings = self._spellings.get(fold(column), [])
            if len(spellings) == 1 and spellings[0] not in table.columns:
                if twins := [other for other, name in renamed.items() if name == spellings[0]]:
                    raise WarmError(
                        f"The rules' {spellings[0]!r} could mean either of the columns "
                        f"{listing([*twins, column])}. Rename one."
                    )
                renamed[column] = spellings[0]
        return table.rename(columns=renamed) if renamed else table

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for word in {word for source in self.sources for word in source.words}:
            spellings[fold(word)].append(word)
        return dict(spellings)


def load_rules(path: str | os.PathLike[str] | None) -> RulesFile:
    """Run a rules file, as Python runs a script, and check what it defines. None defines nothing."""
    if path is None:
        return RulesFile(None, [])
    path = Path(path)
    try:
        tree = ast.parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        raise WarmError(f"{path}{line} is not valid Python: {error.args[0]}.") from None
    defined = run_rules(path, tree)
    settings = _settings(path, defined, tree)
    written = settings.classes if defined.get("classes") is None else defined["classes"]
    if has_tags := _has_tags(defined):
        if written is not None:
            raise WarmError(f"{path} has both tags and classes. A job has one or the other.")
        written = defined["tags"]
    classes = _classes(path, written, "tags" if has_tags else "classes")
    rule_tags = None
    if has_tags:
        tagged = _tagged_rules(path, defined)
        rule_tags, defined = [tag for tag, _ in tagged], defined | {"lfs": [lf for _, lf in tagged]}
    names = defined.get("names")
    is_glossary = isinstance(names, dict) and all(isinstance(n, str) for pair in names.items() for n in pair)
    rules = RulesFile(
        path,
        _lfs(path, defined, may_be_none=bool(classes or settings.votes)),
        classes,
        _names(path, defined.get("text_columns"), "text_columns"),
        rule_sources(tree),
        replace(settings, classes=None),
        defined["names"] if is_glossary else {},
        {str(name): text for name, text in written.items() if text} if isinstance(written, Mapping) else {},
        rule_tags=rule_tags,
    )
    if rules.lfs or has_tags:
        return rules
    # With no rules to vote by their ids, the classes are a setting like any other, and are recorded.
    return replace(
        rules, settings=replace(settings, classes=rules.described if rules.descriptions else classes)
    )


def class_numbers(names: list[str]) -> dict[str, int]:
    """The ids as text. Among classes named "1", "2" and "3", an id could not be told from a name."""
    are_clear = all(name == str(at) for at, name in enumerate(map(fold, names)) if name.isdigit())
    return {str(at): at for at in range(len(names))} if are_clear else {}


def checked_classes(classes: list[str], subject: str) -> list[str]:
    if len({fold(name) for name in classes}) < max(2, len(classes)):
        raise WarmError(
            f"{subject} needs two or more names that differ in more than letter case; it is {classes}."
        )
    check_limit("classes", len(classes), MAX_CLASSES, "Merge the rare ones.")
    return classes


def run_rules(path: Path, tree: ast.Module, helpers: dict[str, Any] | None = None) -> dict[str, Any]:
    """What `tree` defines. With `helpers` it is a variant of the file, which gets a module of its own."""
    location = path.resolve()
    linecache.checkcache(str(location))  # a server runs the file again after each edit
    suffix = "" if helpers is None else "_variant"
    module = types.ModuleType(f"_warm_rules_{zlib.crc32(bytes(location)):08x}{suffix}")
    module.__file__ = str(location)
    vars(module).update(helpers or {}, Param=Param)  # a line pasted from the report needs no import
    sys.modules[module.__name__] = module
    cloudpickle.register_pickle_by_value(module)  # no other process can import it
    # It stays on the path, since a rule may import a neighbouring file only when it is called.
    if str(location.parent) not in sys.path:
        sys.path.append(str(location.parent))
    try:
        exec(compile(tree, location, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(location)]
        line = f", line {frames[-1].lineno}" if frames else ""
        cause = str(error) if isinstance(error, WarmError) else f"{type(error).__name__}: {error}"
        raise WarmError(f"{path}{line}: {cause}") from error
    return vars(module)


def rules_in(path: Path, defined: dict[str, Any]) -> list[LabelingFunction]:
    """The `lfs` of what `run_rules` gave, as one list."""
    return [lf for _, lf in _tagged_rules(path, defined)] if _has_tags(defined) else defined["lfs"]


def _has_tags(defined: dict[str, Any]) -> bool:
    """Beside a list of rules, `tags` is just another of the file's variables."""
    if defined.get("tags") is None:
        return False
    return isinstance(defined.get("lfs"), Mapping) or not (defined.get("lfs") or defined.get("classes"))


def _tagged_rules(path: Path, defined: dict[str, Any]) -> list[tuple[str, Any]]:
    try:
        return flat_rules(defined.get("lfs") or {}, [*map(str, defined["tags"])])
    except WarmError as error:
        raise WarmError(f"{path}: {error}") from None


def _lfs(path: Path, defined: dict[str, Any], *, may_be_none: bool) -> list[LabelingFunction]:
    found = [name for name, value in defined.items() if isinstance(value, LabelingFunction)]
    lfs = defined.get("lfs", None if found else [])
    if isinstance(lfs, Mapping):
        raise WarmError(f"{path} gives its rules by tag, so it must list those, as in: tags = {[*lfs][:3]}")
    if not isinstance(lfs, list | tuple) or not (lfs or may_be_none):
        example = ", ".join(found[:8] or ["first_rule", "second_rule"])
        raise WarmError(f"{path} must list its rules, as in: lfs = [{example}]")
    for lf in lfs:
        if not isinstance(lf, LabelingFunction):
            raise WarmError(
                f"{path}: {getattr(lf, '__name__', lf)!r} in lfs is not a labeling function. "
                "Decorate it with @soft_labeling_function(...) or Snorkel's @labeling_function()."
            )
    return list(lfs)


def _names(path: Path, names: Any, variable: str) -> list[str]:
    if names is None:
        return []
    if not isinstance(names, list | tuple) or not all(isinstance(n, str | int) and fold(n) for n in names):
        raise WarmError(
            f'{path}: {variable} must be a list of names, as in: {variable} = ["first", "second"]'
        )
    return [str(name) for name in names]


def _classes(path: Path, written: Any, variable: str) -> list[str] | None:
    if written is None:
        return None
    if isinstance(written, Mapping):
        if not all(isinstance(name, str) and isinstance(text, str | None) for name, text in written.items()):
            raise WarmError(
                f"{path}: {variable} must be a list of names, or a dict of name to description, "
                f'as in: {variable} = {{"spam": "unwanted advertising", "ham": "any other mail"}}'
            )
        written = list(written)
    return checked_classes(_names(path, written, variable), f"{path}: {variable}")


def _settings(path: Path, defined: dict[str, Any], tree: ast.Module) -> Settings:
    try:
        return Settings.checked(defined.get("settings") or {})
    except WarmError as error:
        # A file that reads the name itself has its own use for it.
        names = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == "settings")
        is_updated = any(ast.unparse(line).startswith(("settings[", "settings.update")) for line in tree.body)
        if any(isinstance(name.ctx, ast.Load) for name in names) and not is_updated:
            return Settings()
        raise WarmError(f"{path}: {error}") from None
