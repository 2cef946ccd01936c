"""The digest of a rule: its source, the source of what it names, and the plain values that it was given."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache, partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import torch
from snorkel.labeling import LabelingFunction
from snorkel.map import LambdaMapper

from warm_snorkel.model.data.sources.text import Reference, Text, digest_of, source_file
from warm_snorkel.model.data.sources.values import PLAIN_DICTS, plain_digests
from warm_snorkel.rules.lf.batch_field import BatchField
from warm_snorkel.rules.lf.param import leaves_of, numbers_in
from warm_snorkel.utils.serialization import saved_as

MAX_FOLLOWED = 64  # functions, objects and variables for one rule
_CODE = (FunctionType, type, ModuleType, LabelingFunction, LambdaMapper, BatchField)
_MISSING = object()


class Likeness(IntEnum):
    SAME = 0
    UNKNOWN = 1
    OTHER_VALUE = 2  # from the same statements, which may read a file or the clock
    EDITED = 3


@saved_as("SourceDigest")
@dataclass(frozen=True)
class Digest:
    """A file gives source where a notebook gives only a value, so digests are compared on what both have."""

    text: str | None = None
    values: tuple[str, str] | None = None  # as `plain_digests` gives them
    parts: dict[str, "Digest"] = field(default_factory=dict)  # what the text refers to

    def likeness(self, other: "Digest") -> Likeness:
        by_value = Likeness.UNKNOWN
        if self.values and other.values:
            if self.values[0] == other.values[0]:
                return Likeness.SAME
            if self.values[1] != other.values[1]:
                by_value = Likeness.EDITED
        if not (self.text and other.text):
            return by_value
        if self.text != other.text:
            return Likeness.EDITED
        parts = [part.likeness(other.parts[key]) for key, part in self.parts.items() if key in other.parts]
        return max([*parts, Likeness.OTHER_VALUE if by_value == Likeness.EDITED else Likeness.SAME])


def digests_of(things: Iterable[Any]) -> list[Digest]:
    """Of rules or functions. Files and large values that several of them share are read once."""
    files, values, digests = cache(source_file), dict[int, Any](), []
    for thing in things:
        try:
            digests.append(Walk(files, values).of(thing))
        except Exception:  # code that cannot be read must not keep a model from being fitted
            digests.append(Digest())
    return digests


@dataclass
class Walk:
    files: Any
    values: dict[int, Any]  # each object is kept with its digests, so that its id is not used again
    without_source: Callable[[CodeType], Text | None] = lambda code: None
    followed: set[Any] = field(default_factory=set)
    filled: set[str] = field(default_factory=set)
    named: list[Any] = field(default_factory=list)  # every value that the code refers to

    def of(self, thing: Any) -> Digest:
        if (plain := self._plain(thing)).values:
            return plain
        match thing:
            case FunctionType() if not _is_library(thing.__globals__.get("__name__")):
                return self._function(thing)
            case LabelingFunction():
                return self._rule(thing)
            case LambdaMapper():
                return self._whole(thing, "mapper", {"f": thing._f, **dict(enumerate(thing._pre))})
            case BatchField():
                given = {"f": thing.function, "column": thing.column, "version": str(thing.version)}
                return self._whole(thing, "batch", given)
            case partial():
                return self._whole(
                    thing, "partial", dict(enumerate([thing.func, *thing.args])) | thing.keywords
                )
            case MethodType() | BuiltinFunctionType() if not isinstance(thing.__self__, ModuleType | None):
                return self._whole(thing, thing.__name__, {"owner": thing.__self__})
            case dict() if _holds(thing, _CODE):
                return self._whole(thing, "dict", {**thing, "": set(thing)})
            case list() | tuple() if _holds(thing, _CODE):
                items = {getattr(each, "name", at): each for at, each in enumerate(thing)}
                return self._whole(thing, f"{len(thing)} items", items)
            case type() if not _is_library(thing.__module__):
                return self._whole(thing, "class", _members(thing))
            case _ if callable(wrapped := inspect.getattr_static(thing, "__wrapped__", None)):
                return self.of(wrapped)
            case staticmethod() | classmethod() | property():
                return self.of(thing.fget if isinstance(thing, property) else thing.__func__)
            case _ if not _is_library(type(thing).__module__):
                return self._whole(thing, "object", _attributes(thing))
        # Installed code changes with its version, so only its name counts.
        is_named = callable(thing) or isinstance(thing, ModuleType)
        return self._plain(getattr(thing, "__name__", _MISSING)) if is_named else plain

    def _plain(self, value: Any) -> Digest:
        if id(value) not in self.values:
            self.values[id(value)] = value, plain_digests(value)
        return Digest(values=self.values[id(value)][1])

    def _is_new(self, key: Any) -> bool:
        is_new = key not in self.followed and len(self.followed) < MAX_FOLLOWED
        self.followed.add(key)
        return is_new

    def _whole(self, thing: Any, kind: str, parts: Mapping[Any, Any]) -> Digest:
        return Digest(kind, None, self._named(parts) if self._is_new(id(thing)) else {})

    def _named(self, parts: Mapping[Any, Any]) -> dict[str, Digest]:
        """Code goes first, since it shows which of the values are only caches."""
        ordered = sorted(parts.items(), key=lambda pair: not callable(pair[1]))
        return {digest_of(str(key)): self._held(key, each) for key, each in ordered}

    def _held(self, name: Any, value: Any) -> Digest:
        self.named.append(value)
        return Digest() if name in self.filled and not isinstance(value, _CODE) else self.of(value)

    def _rule(self, lf: Any) -> Digest:
        """The numbers in `params` are left out: a copy of the rule may hold the refined ones."""
        params, body = getattr(lf, "params", {}), lf._f
        choices = {name: each.choices for name, each in getattr(lf, "declared", {}).items() if each.choices}
        fixed = {(name, at): choice for name, each in choices.items() for at, choice in enumerate(each)} | {
            name + path: leaf
            for name, value in params.items()
            for path, leaf in leaves_of(value)
            if name not in choices and numbers_in(leaf) is None
        }
        kind = f"rule with {len(lf._pre)} preprocessors and {len(fixed)} fixed values"
        if not self._is_new(id(lf)):
            return Digest(kind)
        is_read = isinstance(body, FunctionType) and not str(body.__module__).startswith("warm_snorkel.")
        parts = {"body": self._function(body, [*params, *lf._resources]) if is_read else self.of(body)}
        own = {} if _is_library(type(lf).__module__) else _attributes(lf) | {"params": None}
        return Digest(
            kind, None, parts | self._named({**own, **lf._resources, **fixed, **dict(enumerate(lf._pre))})
        )

    def _function(self, function: FunctionType, given: Collection[str] = ()) -> Digest:
        code = function.__code__
        if not (text := (file := self.files(code.co_filename)).function(code) or self.without_source(code)):
            return Digest()
        if not self._is_new(id(function)):
            return Digest(text.digest)
        self.filled |= file.filled
        closure = dict(zip(code.co_freevars, map(_contents, function.__closure__ or ()), strict=True))
        arguments = inspect.signature(function, follow_wrapped=False).parameters.values()
        defaults = {each.name: each.default for each in arguments if each.default is not each.empty}
        parts = self._parts(text, function.__globals__, closure)
        parts |= self._named({name: each for name, each in defaults.items() if name not in given})
        return Digest(text.digest, None, parts)

    def _parts(self, text: Text, names: Mapping[str, Any], closure: Mapping[str, Any]) -> dict[str, Digest]:
        return {
            str(at): self._held(*_narrowed(each, closure[each[0]]))
            if each[0] in closure
            else self._global(each, names)
            for at, each in enumerate(text.references)
        }

    def _global(self, reference: Reference, names: Any) -> Digest:
        """A variable of a module, by the statements that make it, and by its value if that is plain."""
        name, *path = reference
        value = ChainMap(names, vars(sys.modules["builtins"])).get(name, _MISSING)
        if isinstance(value, ModuleType) and path and not _is_library(value.__name__):
            return self._global(tuple(path), vars(value))
        file = self.files(str(names.get("__file__") or ""))
        self.filled |= file.filled
        last, found = _narrowed(reference, value)
        if isinstance(found, _CODE) or _holds(found, LabelingFunction):
            return self.of(found)
        if text := file.statements(name):
            self.named.append(found)
            values = None if last in self.filled else self._plain(found).values
            is_new = self._is_new((id(names), name))
            return Digest(text.digest, values, self._parts(text, names, {}) if is_new else {})
        module, original = file.imports.get(name, (None, None))
        if module in sys.modules and not _is_library(module) and self._is_new((id(names), reference)):
            return self._global((original, *path), vars(sys.modules[module]))
        return self._held(last, found)


def _narrowed(reference: Reference, value: Any) -> tuple[Any, Any]:
    """The name and value of just the part that is read. The rest may hold numbers that are refined."""
    name, *path = reference
    for step in path:
        if isinstance(step, str):
            is_installed = isinstance(value, ModuleType) and _is_library(value.__name__)
            members = value._asdict() if hasattr(type(value), "_fields") else getattr(value, "__dict__", {})
            if is_installed or step not in members or callable(getattr(value, step)):
                break
            name, value = step, getattr(value, step)
        elif step[0] in _keys(value):
            value = value[step[0]]
        else:
            break
    return name, value


def _keys(value: Any) -> Collection[Any]:
    if isinstance(value, list | tuple):
        return range(len(value))
    return value if type(value) in PLAIN_DICTS else ()


def _members(cls: type) -> dict[str, Any]:
    """Its methods and public attributes, with those of the user's own base classes."""
    return {
        name: each
        for base in reversed(cls.__mro__)
        if not _is_library(base.__module__)
        for name, each in vars(base).items()
        if name[0] != "_" or (isinstance(each, FunctionType) and not name.startswith("__annotate"))
    }


def _attributes(thing: Any) -> dict[str, Any]:
    """The class of an object, and what it was built with. A network's attributes only say how it is used."""
    own = {} if isinstance(thing, torch.nn.Module) else getattr(thing, "__dict__", {})
    return {"": type(thing)} | {name: each for name, each in own.items() if name[0] != "_"}


def _holds(value: Any, kinds: Any) -> bool:
    if isinstance(value, list | tuple | dict) and len(value) <= MAX_FOLLOWED:
        return any(_holds(each, kinds) for each in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, kinds)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return _MISSING


def _is_library(module: str | None) -> bool:
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    package = (module or "").partition(".")[0]
    return "-packages" in file or package == "warm_snorkel" or package in sys.stdlib_module_names
