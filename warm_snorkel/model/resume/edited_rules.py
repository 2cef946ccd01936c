"""Tells which rules were edited within one process, so that the others need not run again."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Self

from scipy.cluster.hierarchy import DisjointSet

from warm_snorkel.model.data.tracer import Unchanged
from warm_snorkel.model.resume.rule_digests import fixed_digest, strict_digest
from warm_snorkel.rules import ParameterSet


@dataclass(frozen=True)
class RuleVersions:
    """What the rules were when they ran. A constant that they read may have been edited since."""

    # Rules that share parameters have one version. Each gives their numbers and parameter indices.
    by_version: dict[Hashable, tuple[list[int], list[int]]] = field(default_factory=dict)
    seen: dict[int, Any] = field(default_factory=dict)  # kept alive, since a version may hold their ids

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()  # ids mean nothing in another process

    @classmethod
    def of(cls, parameters: ParameterSet | None) -> Self:
        versions = cls()
        if parameters is None:
            return versions
        named = [parameters.named(rule) for rule in range(len(parameters.lfs))]
        for group in _sharing_groups(named):
            digests = [strict_digest(parameters.snapshots[rule], versions.seen) for rule in group]
            own = sorted({param_index for rule in group for _, param_index in named[rule]})
            place = {param_index: at for at, param_index in enumerate(own)}
            names = [
                (parameters.lfs[rule].name, [(name, place[at]) for name, at in named[rule]]) for rule in group
            ]
            numbers = [
                each[own].tobytes() for each in (parameters.initial, parameters.lower, parameters.upper)
            ]
            if None not in digests:
                versions.by_version[repr(names), *digests, *numbers] = group, own
        return versions

    def unchanged_since(self, earlier: "RuleVersions") -> dict[int, Unchanged]:
        unchanged: dict[int, Unchanged] = {}
        for version in self.by_version.keys() & earlier.by_version.keys():
            (group, own), (old_group, old) = self.by_version[version], earlier.by_version[version]
            new_index = dict(zip(old, own, strict=True))
            unchanged |= {rule: Unchanged(was, new_index) for rule, was in zip(group, old_group, strict=True)}
        return unchanged


def _sharing_groups(named: list[list[tuple[str, int]]]) -> list[list[int]]:
    groups, first = DisjointSet(range(len(named))), dict[int, int]()
    for rule, pairs in enumerate(named):
        for other in {first.setdefault(param_index, rule) for _, param_index in pairs}:
            groups.merge(rule, other)
    return [sorted(group) for group in groups.subsets()]


class RuleSource:
    """The caller's own list of rules, which they may edit between fits. A pickle does not hold it."""

    def __init__(self, lfs: Any = None, given: ParameterSet | None = None) -> None:
        self._lfs = lfs if isinstance(lfs, list) or given is None else given.lfs

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()

    def __deepcopy__(self, _: Any) -> Self:
        return self

    def edited(self, given: ParameterSet | None) -> list[Any] | None:
        """The rules as they are now, unless they are still what was `given`."""
        if given is None or self._lfs is None:
            return None
        return None if _outline(ParameterSet(self._lfs)) == _outline(given) else self._lfs


def _outline(parameters: ParameterSet) -> list[Any]:
    pairs = zip(parameters.lfs, parameters.snapshots, strict=True)
    rules = [
        (id(given), lf.name, *map(id, (lf._f, lf._resources, *lf._pre)), fixed_digest(lf))
        for given, lf in pairs
    ]
    return [*rules, parameters.initial.tobytes()]
