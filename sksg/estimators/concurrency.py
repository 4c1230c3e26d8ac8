"""One estimator, used from several threads.

A call that trains builds new attributes and puts them in place of the old in one assignment. So a reader
that keeps to one `__dict__` sees one model, and need not wait for a `fit`. The exception is a stream's
table, which is changed in place, under a lock.
"""

from collections.abc import Callable
from functools import wraps
from threading import RLock
from typing import Any, Self, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


class Locks:
    """Take them in this order. A reader of the stream's table holds `queue` and `table`."""

    __slots__ = ("queue", "table", "writer")

    def __init__(self) -> None:
        self.writer = RLock()
        """Held for the whole of any call that changes the estimator."""
        self.queue = RLock()
        """Python's locks are not fair. A writer passes through this one first, to let waiting readers in."""
        self.table = RLock()


def exclusive(method: Method) -> Method:
    """Make a method that changes the estimator wait for any other."""

    @wraps(method)
    def locked(self: "ThreadSafe", *arguments: Any, **keywords: Any) -> Any:
        with self._locks.writer:
            return method(self, *arguments, **keywords)

    return cast(Method, locked)


class ThreadSafe:
    """Keeps the locks out of `__dict__`, which is replaced, compared and saved."""

    __slots__ = ("__dict__", "_locks", "_view")
    _locks: Locks
    _view: Any
    """The latest result of `_current`. Making one takes a tenth as long as predicting a row."""

    def __new__(cls, *_: Any, **__: Any) -> Self:
        return _allocate(cls, {}, Locks())

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Pickle's first two protocols would bypass `__new__`."""
        return super().__reduce_ex__(max(protocol, 2))

    def __setattr__(self, name: str, value: Any) -> None:
        with self._locks.writer:
            object.__setattr__(self, name, value)

    def _current(self) -> Self:
        """Return a view that keeps the present attributes when the estimator gets new ones."""
        view = self._view
        if view is None or view.__dict__ is not self.__dict__:
            object.__setattr__(self, "_view", view := _allocate(type(self), self.__dict__, self._locks))
        return view

    def _draft(self) -> Self:
        """Return a shallow copy, whose changes no other thread sees."""
        return _allocate(type(self), dict(self.__dict__), Locks())

    def _publish(self, attributes: dict[str, Any]) -> None:
        self.__dict__, self._view = attributes, None


def _allocate(cls: type, attributes: dict[str, Any], locks: Locks) -> Any:
    estimator: Any = object.__new__(cls)
    for name, value in (("__dict__", attributes), ("_locks", locks), ("_view", None)):
        object.__setattr__(estimator, name, value)
    return estimator
