"""One estimator, used from several threads.

A call that trains builds new attributes and puts them in place of the old in one assignment. So a reader
that keeps to one `__dict__` sees one model, and need not wait for a `fit`. The exception is a stream's
table, which is changed in place, under a lock.
"""

import os
from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any, Self, cast
from weakref import WeakSet


class Locks:
    """Take them in this order. A reader of the stream's table holds `queue` and `table`."""

    __slots__ = ("__weakref__", "queue", "table", "writer")

    def __init__(self) -> None:
        _ALL_LOCKS.add(self)
        self.renew()

    def renew(self) -> None:
        self.writer = RLock()
        """Held for the whole of any call that changes the estimator."""
        self.queue = RLock()
        """Python's locks are not fair. A writer passes through this one first, to let waiting readers in."""
        self.table = RLock()


_ALL_LOCKS: WeakSet[Locks] = WeakSet()


def _renew_all_locks() -> None:
    """A forked child has none of the threads that held them."""
    for locks in _ALL_LOCKS:
        locks.renew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_all_locks)


def exclusive[Method: Callable[..., Any]](method: Method) -> Method:
    """Make a method that changes the estimator wait for any other."""

    @wraps(method)
    def locked(self: ThreadSafe, *arguments: Any, **keywords: Any) -> Any:
        with self._locks.writer:
            return method(self, *arguments, **keywords)

    return cast(Method, locked)


class ThreadSafe:
    """Keeps the locks out of `__dict__`, which is replaced, compared and saved."""

    __slots__ = ("__dict__", "_last_frozen", "_locks")
    _locks: Locks
    _last_frozen: Any
    """The latest result of `_frozen`. Making one takes a tenth as long as predicting a row."""

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return _allocate(cls, {}, Locks())

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle's first two protocols would bypass `__new__`."""
        return super().__reduce_ex__(max(protocol, 2))

    def __setattr__(self, name: str, value: Any) -> None:
        with self._locks.writer:
            object.__setattr__(self, name, value)

    def _frozen(self) -> Self:
        """Return a view that keeps the present attributes when the estimator gets new ones."""
        view = self._last_frozen
        if view is None or view.__dict__ is not self.__dict__:
            object.__setattr__(
                self, "_last_frozen", view := _allocate(type(self), self.__dict__, self._locks)
            )
        return view

    def _draft(self) -> Self:
        """Return a shallow copy, whose changes no other thread sees."""
        return _allocate(type(self), dict(self.__dict__), Locks())

    def _publish(self, attributes: dict[str, Any]) -> None:
        self.__dict__, self._last_frozen = attributes, None


def _allocate(cls: type, attributes: dict[str, Any], locks: Locks) -> Any:
    estimator: Any = object.__new__(cls)
    for name, value in (("__dict__", attributes), ("_locks", locks), ("_last_frozen", None)):
        object.__setattr__(estimator, name, value)
    return estimator
