"""An array that is filled a batch at a time, when the number of rows is not known."""

import numpy as np

_GROWTH = 1.25


class GrowingArray:
    """One block of memory that is enlarged in place. A list of small parts would fragment the heap."""

    def __init__(self) -> None:
        self._array = np.empty(0)
        self._rows = 0

    def extend(self, rows: np.ndarray) -> None:
        end = self._rows + len(rows)
        if not self._rows:
            self._array = np.empty(rows.shape, rows.dtype)
        elif end > len(self._array):
            self._resize(int(_GROWTH * end))
        self._array[self._rows : end] = rows
        self._rows = end

    def finish(self) -> np.ndarray:
        """The rows, with the spare room given back. Nothing may be added afterwards."""
        self._resize(self._rows)
        return self._array

    def _resize(self, rows: int) -> None:
        self._array.resize((rows, *self._array.shape[1:]), refcheck=False)
