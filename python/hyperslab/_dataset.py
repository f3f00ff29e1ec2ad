"""The handle on a dataset: selection by label, and appends across its arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from hyperslab import _group, _indexing, _native
from hyperslab._dtypes import Values
from hyperslab._group import Group
from hyperslab._node import new_stamp
from hyperslab._physical import from_decoded, to_physical, to_where
from hyperslab._sources import Option, Source

Native = TypeVar("Native", _native.Dataset, _native.Claim)


@dataclass(frozen=True, eq=False)
class LabeledArray:
    """What `Dataset.read` gives."""

    values: Values
    """In physical units, with NaN or NaT for what is missing."""
    dimension_names: tuple[str, ...]
    coordinates: dict[str, Values]
    """The selected labels. That of a dropped axis has no axes, and tells which was the nearest."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Values:
        return np.asarray(self.values, dtype, copy=copy)


@dataclass(frozen=True)
class Appended:
    """What became of an append."""

    rows: range
    is_visible: bool
    """If not, the rows are stored, and appear when the appends before them are finished."""
    was_already_there: bool
    """Whether an earlier append of these labels was complete, so that nothing was stored."""


@dataclass(frozen=True, eq=False)
class PendingAppend:
    """An append whose rows are not yet visible. Its worker may be alive or dead."""

    dimension: str
    rows: range
    labels: Values
    variables: tuple[str, ...]
    is_complete: bool
    """Whether its rows are written, so that it waits only for earlier appends."""
    _native: _native.Pending = field(repr=False)


class Connection:
    """Holds a native object, which each process makes once for all the copies that it unpickles."""

    def __init__(self) -> None:
        self._token = new_stamp()
        self._cell: list[Any] = []

    def __getstate__(self) -> str:
        return self._token

    def __setstate__(self, token: str) -> None:
        self._token, self._cell = token, _shared_cell(token)

    def get(self, make: Callable[[], Native]) -> Native:
        if not self._cell or self._cell[0].is_inherited():
            self._cell[:] = [make()]
        native: Native = self._cell[0]
        return native


@lru_cache(maxsize=64)
def _shared_cell(_token: str) -> list[Any]:
    return []


class Dataset:
    """A group as xarray sees it: variables over named dimensions, in physical units.

    It is a snapshot until it is refreshed or appended to. It can be pickled.
    """

    def __init__(self, group: Group) -> None:
        """Not for direct use: call `hyperslab.open_dataset`."""
        self._group = group
        self._take_snapshot()

    @property
    def group(self) -> Group:
        """The group, which has the attributes and the arrays as they are stored."""
        return self._group

    @property
    def dimensions(self) -> dict[str, int]:
        """The length of each."""
        return dict(self._dimensions)

    @property
    def coordinates(self) -> dict[str, tuple[str, ...]]:
        """The names of each one's dimensions."""
        return {name: tuple(names) for name, is_one, names, _ in self._members.values() if is_one}

    @property
    def variables(self) -> dict[str, tuple[str, ...]]:
        """The same for the variables that are not coordinates."""
        members = self._members.values()
        return {
            name: tuple(names) for name, is_coordinate, names, _ in members if not is_coordinate
        }

    def refresh(self) -> None:
        """Takes a new snapshot, to see what others have appended."""
        self._group.refresh()
        self._take_snapshot()

    def read(
        self,
        name: str,
        /,
        where: str | Mapping[str, Any] | None = None,
        select: Mapping[str, Any] | None = None,
        **labels: Any,
    ) -> LabeledArray:
        """Reads a variable's decoded values.

        >>> dataset.read("t2m", time=slice("2024-01", "2024-03"), lat=48.1, lon=11.6)

        Args:
            where: For any dimension, one label (the nearest, or a period such as `"2024-02"`), a
                list, or a slice that includes both its ends. They may be keywords too, or text as
                in `"lat=43..49, lon=11.6"`.
            select: For any other dimension, positions: an integer, a list or a slice, as in NumPy.
        """
        self._dimensions_of(name)
        if not isinstance(select, Mapping | None):
            raise TypeError(f"`select` has positions by name, as in {{'time': 0}}, not {select!r}")
        given = to_where(where, **labels)
        picks = [(it, self._pick(it, at)) for it, at in (select or {}).items()]
        values, names, coordinates = self._connected().read(name, given, picks).wait()
        found = {dimension: from_decoded(decoded) for dimension, decoded in coordinates}
        return LabeledArray(from_decoded(values), tuple(names), found)

    def append(
        self, dimension: str, labels: Any, variables: Mapping[str, Any], *, ascending: bool = False
    ) -> Appended:
        """Adds rows to every array on a dimension. Readers see them whole or not at all.

        Many workers may append at once. The labels are the append's identity, so it is safe to
        repeat. A variable that is left out gets its missing value.

        Args:
            labels: The new values of the dimension's coordinate.
            variables: Values in physical units, with a row for each label.
            ascending: Fail unless the labels ascend, also from the last that is there.
        """
        appended = Claim(self, dimension, labels, variables, ascending=ascending).commit()
        self.refresh()
        return appended

    def update(self, dimension: str, labels: Any, variables: Mapping[str, Any]) -> None:
        """Changes rows that exist, which are found by their exact labels."""
        try:
            self._connected().update(self._rows(dimension, labels, variables)).wait()
        finally:
            self._group._origin.values_stamp = new_stamp()

    def pending_appends(self) -> list[PendingAppend]:
        """The appends that are not yet visible, in the order of their rows."""
        found = []
        for native in self._connected().pending_appends().wait():
            dimension, rows, (spelling, shape, items, _), names, is_complete = native.facts()
            labels = from_decoded((spelling, shape, items, self._members[dimension][3]))
            found.append(
                PendingAppend(dimension, range(*rows), labels, tuple(names), is_complete, native)
            )
        return found

    def abandon(self, pending: PendingAppend) -> bool:
        """Gives up the append of a dead worker, so that the rows after it appear.

        Its own rows get missing values. It gives False if the append was complete after all.
        """
        was_abandoned = self._connected().abandon(pending._native).wait()
        self.refresh()
        return was_abandoned

    def __repr__(self) -> str:
        lengths = ", ".join(f"{name}: {length}" for name, length in self._dimensions.items())
        return f"<hyperslab.Dataset {self._group._place()} ({lengths}) {list(self.variables)}>"

    def _take_snapshot(self) -> None:
        self._connection = Connection()
        native = self._connected()
        self._dimensions = dict(native.dimensions())
        self._members = {member[0]: member for member in native.members()}

    def _connected(self) -> _native.Dataset:
        return self._connection.get(lambda: _native.dataset(self._group._connected()).wait())

    def _dimensions_of(self, name: str) -> tuple[str, ...]:
        if name not in self._members:
            problem = f"no variable is named {name!r}; there are {list(self._members)}"
            raise KeyError(f"{self._group._place()}: {problem}")
        return tuple(self._members[name][2])

    def _pick(self, dimension: str, positions: Any) -> int | range | bytes:
        if dimension not in self._dimensions:
            known = list(self._dimensions)
            raise IndexError(f"there is no dimension {dimension!r}; they are {known}")
        plan = _indexing.plan(positions, (self._dimensions[dimension],), per_axis=True)
        if plan.is_scalar:
            return plan.picks[0][0]
        pick = np.array(plan.picks[0][::-1], np.int64) if plan.flipped else plan.picks[0]
        return pick if isinstance(pick, range) else pick.tobytes()

    def _physical(self, name: str, values: Any) -> _native._Values:
        """The native half names what is wrong with an unknown name."""
        return to_physical(name, values, self._members[name][3] if name in self._members else None)

    def _encode(self, name: str, values: Any) -> Values:
        """Physical values as the variable stores them."""
        return from_decoded(self._connected().encode(name, self._physical(name, values)).wait())

    def _rows(self, dimension: str, labels: Any, variables: Mapping[str, Any]) -> _native._Rows:
        given = [(name, self._physical(name, values)) for name, values in variables.items()]
        return dimension, self._physical(dimension, labels), given


class Claim:
    """An append from its claim to its commit. A copy in another process joins it."""

    def __init__(
        self,
        dataset: Dataset,
        dimension: str,
        labels: Any,
        variables: Mapping[str, Any],
        later: Iterable[str] = (),
        *,
        ascending: bool,
    ) -> None:
        """Writes `variables` at once. Those that `later` names are left to `write`."""
        self._dataset, self._dimension, self._labels = dataset, dimension, labels
        self._names = [*variables, *later]
        self._connection = Connection()
        self.is_complete = self._connected(variables, ascending=ascending).is_complete()

    def write(self, name: str, picks: list[_indexing.Pick], values: Any) -> None:
        """Along the dimension, the picks count from the claim's first row."""
        physical = self._dataset._physical(name, values)
        self._connected().write(name, _indexing.grid(picks), physical).wait()

    def commit(self) -> Appended:
        start, stop, is_visible, was_already_there = self._connected().commit().wait()
        return Appended(range(start, stop), is_visible, was_already_there)

    def _connected(
        self, variables: Mapping[str, Any] | None = None, *, ascending: bool = False
    ) -> _native.Claim:
        def claim() -> _native.Claim:
            rows = self._dataset._rows(self._dimension, self._labels, variables or {})
            return self._dataset._connected().claim(rows, self._names, ascending).wait()

        return self._connection.get(claim)


def open_dataset(source: Source | Group, **options: Option) -> Dataset:
    """Opens a group as a dataset. The options are those of `open`."""
    if isinstance(source, Group) and options:
        raise TypeError("a group has its options already; give them to `hyperslab.open`")
    node = source if isinstance(source, Group) else _group.open(source, **options)
    if not isinstance(node, Group):
        raise TypeError(f"a dataset is a group, but this is an array: {node!r}")
    return Dataset(node)
