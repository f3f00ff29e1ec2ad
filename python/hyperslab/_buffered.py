"""The writer that gathers small assignments and appends."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from hyperslab import _native
from hyperslab._node import new_stamp

if TYPE_CHECKING:
    from hyperslab._array import Array


class BufferedWriter:
    """Takes `writer[key] = values` and `append`, in bounded memory. `Array.buffered` makes one.

    Nothing is acknowledged until `flush` has returned, or the `with` block has ended. Until then
    reads may not see it. Values are copied, so they may be changed at once. A writer that is
    dropped with values in it warns that they are lost.
    """

    def __init__(self, array: Array, native: _native.Writer) -> None:
        """Not for direct use: call `Array.buffered`."""
        self._array, self._native, self._has_appends = array, native, False

    def __setitem__(self, key: Any, values: Any) -> None:
        # The key may count from the new end.
        if self._has_appends:
            self.flush()
        self._array._run(self._array._write(key, values, writer=self._native))

    def append(self, values: Any, axis: int | str = 0) -> None:
        """Adds values at the end of an axis. They get their rows when they are stored."""
        self._array._origin.check_may_block()
        call = self._native.append(*self._array._appended(values, axis))
        self._has_appends = True
        try:
            call.wait()
        except IndexError as error:
            raise ValueError(*error.args) from None

    def flush(self) -> None:
        """Stores all that it has. After an error it still has that, so flush again."""
        try:
            self._array._change(self._native.flush())
        finally:
            self._array._origin.values_stamp = new_stamp()
        self._has_appends = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Flushes after an exception too, as a file does, and closes the writer if that works."""
        self.flush()
        self._native.close()

    def __del__(self) -> None:
        self._native.close()
