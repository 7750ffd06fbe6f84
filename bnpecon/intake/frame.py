"""Columns of an in-memory table of any library, as pandas Series."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from bnpecon.core.arrays import Ints
from bnpecon.core.errors import InputError, suggest


def check_column(name: Any, names: list[Any], role: str) -> None:
    """Refuse a name that is no column, or several."""
    if not isinstance(name, str) or name not in names:
        raise InputError(f"There is no column {name!r} in {role}. {suggest(name, names)}")
    if names.count(name) > 1:
        raise InputError(f"Several columns of {role} are named {name!r}. Rename or drop one.")


class Frame:
    """A pandas, Polars or Arrow table, or a mapping of arrays. It is never changed."""

    def __init__(self, data: Any, role: str = "the data") -> None:
        self.role = role
        if isinstance(data, Mapping):
            try:
                data = pd.DataFrame({name: _positional(x) for name, x in data.items()}, copy=False)
            except (ValueError, TypeError) as error:
                raise InputError(f"The columns of {role} must be equally long: {error}") from error
        if not isinstance(data, pd.DataFrame):
            data = nw.from_native(data, eager_only=True, pass_through=True)
            if not isinstance(data, nw.DataFrame):
                raise InputError(
                    f"{role.capitalize()} must be a data frame or a dict of arrays, "
                    f"not {type(data).__name__}."
                )
        self._data = data
        self.names = list(data.columns)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, name: str) -> pd.Series:
        check_column(name, self.names, self.role)
        column = self._data[name]
        return column if isinstance(column, pd.Series) else _to_pandas(column)

    @property
    def index(self) -> pd.Index:
        is_pandas = isinstance(self._data, pd.DataFrame)
        return self._data.index if is_pandas else pd.RangeIndex(len(self))  # type: ignore[union-attr]

    def row_labels(self) -> Ints | None:
        """A number for each label of the index; None if the labels are the positions."""
        index = self.index
        if index.equals(pd.RangeIndex(len(index))):
            return None
        if isinstance(index.dtype, np.dtype) and index.dtype.kind == "i":
            return index.to_numpy(np.int64, copy=True)
        return pd.util.hash_pandas_object(index, index=False).to_numpy(copy=True).view(np.int64)


def _positional(column: Any) -> Any:
    """A mapping's column without an index, which pandas would align on."""
    return column.array if isinstance(column, pd.Series) else column


def _to_pandas(column: Any) -> pd.Series:
    if column.dtype == nw.Decimal:
        return pd.Series(column.to_list(), dtype=object, name=column.name)
    if column.dtype not in (nw.Categorical, nw.Enum):
        return pd.Series(column.to_numpy(), name=column.name, copy=False)
    ordered = nw.is_ordered_categorical(column)
    levels = column.cat.get_categories().to_list() if ordered else None
    return pd.Series(pd.Categorical(column.to_list(), levels, ordered), name=column.name)
