"""Solvers by name."""

from collections.abc import Callable
from typing import TypeVar

from sksg.solvers.base import Solver

Class = TypeVar("Class", bound=type[Solver])

BY_NAME: dict[str, type[Solver]] = {}


def register(name: str) -> Callable[[Class], Class]:
    """Return a class decorator that makes `solver=name` stand for that class with default settings.

    A name can be registered again, as when a notebook cell is rerun, unless it is built in.
    """
    if not isinstance(name, str):
        raise TypeError("register takes the solver's name: write @register('name') above the class.")

    def add(cls: Class) -> Class:
        if not (isinstance(cls, type) and issubclass(cls, Solver)):
            raise TypeError(f"Only a subclass of sksg.solvers.Solver can be registered; got {cls!r}.")
        if name == "auto" or (name in BY_NAME and is_built_in(BY_NAME[name])):
            raise ValueError(f"The solver name {name!r} is built in. Choose another.")
        BY_NAME[name] = cls
        return cls

    return add


def is_built_in(cls: type) -> bool:
    """Tell the package's own solvers and schedules from a user's, subclasses included."""
    return cls.__module__.startswith("sksg.")


def available() -> list[str]:
    """Return the names that `solver` accepts, besides "auto"."""
    return sorted(BY_NAME)
