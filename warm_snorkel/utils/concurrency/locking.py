"""Lets threads share a model, by taking turns."""

import inspect
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T", bound=type)

# Kept outside the objects, so that they still copy and pickle.
_locks: "WeakKeyDictionary[Any, threading.RLock]" = WeakKeyDictionary()
_guard = threading.Lock()


def synchronized(cls: T) -> T:
    """Make each public method and property that the class itself defines hold its object's lock."""
    for name, member in list(vars(cls).items()):
        if name.startswith("_") and name not in ("__getstate__", "_repr_html_"):
            continue
        if isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(_locked(member.fget)))
        elif inspect.isfunction(member):
            setattr(cls, name, _locked(member))
    return cls


def _locked(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def locked(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        with _guard:
            lock = _locks.setdefault(self, threading.RLock())
        with lock:
            return method(self, *args, **kwargs)

    return locked
