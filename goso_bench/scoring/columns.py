"""Ids and scores in whatever types a table's writer chose."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from goso_bench.arrays import Floats, Ints, to_arrow, to_numpy
from goso_bench.errors import GosoError, some_of


def plain_name(header: str) -> str:
    """`Query ID` and `query_id` are one column."""
    return "_".join(header.replace("-", " ").replace('"', "").casefold().split())


def find_columns(headers: Sequence[str], shapes: Sequence[Sequence[str]], origin: object) -> dict[str, str]:
    """Map the names of the one shape that `headers` hold to those headers."""
    names = [plain_name(header) for header in headers]
    found = [shape for shape in shapes if set(shape) <= set(names)]
    described = " or ".join(f"({', '.join(shape)})" for shape in shapes)
    if len(found) != 1:
        advice = f"Keep the columns of only one of {described}." if found else f"It needs {described}."
        raise GosoError(f"{origin} has the columns {some_of(map(repr, headers), 8) or '(none)'}. {advice}")
    for name in found[0]:
        if names.count(name) > 1:
            raise GosoError(f"{origin} has more than one {name} column. Keep one.")
    return {name: headers[names.index(name)] for name in found[0]}


def id_values(column: pa.Array, name: str) -> Ints:
    if column.null_count:
        raise GosoError(f"{column.null_count:,} row(s) have no {name}. Fill it in, or remove them.")
    if column.type == pa.int64():
        return to_numpy(column)
    try:
        column = _decoded(column)
        if pa.types.is_boolean(column.type) or pa.types.is_temporal(column.type):
            raise pa.ArrowInvalid(f"its type is {column.type}")
        if _is_text(column.type):
            try:
                return to_numpy(column.cast(pa.int64()))
            except pa.ArrowInvalid:  # as in "139.0"
                column = column.cast(pa.decimal128(38, 18))
        if pa.types.is_floating(column.type):
            exact_up_to = 2 ** (np.finfo(to_numpy(column).dtype).nmant + 1)
            if np.abs(to_numpy(column)).max(initial=0) > exact_up_to:
                raise pa.ArrowInvalid(f"{column.type} has rounded them")
        return to_numpy(column.cast(pa.int64()))
    except pa.ArrowException as error:
        raise GosoError(
            f"The {name} column must hold whole numbers: {error}. Write it as int64, with no row of totals or notes."
        ) from None


def number_type(arrow_type: pa.DataType) -> type[np.floating[Any]]:
    """The narrowest type that keeps every order and every tie."""
    return np.float32 if arrow_type in (pa.float16(), pa.float32()) else np.float64


def number_values(column: pa.Array, name: str) -> Floats:
    """Nulls become NaN."""
    wanted = pa.from_numpy_dtype(number_type(column.type))
    try:
        if column.type != wanted:
            column = _decoded(column)
            # Arrow's direct cast of decimals is not correctly rounded.
            column = (column.cast(pa.string()) if pa.types.is_decimal(column.type) else column).cast(wanted)
    except pa.ArrowException as error:
        kind = "numbers that a float64 keeps apart" if pa.types.is_integer(column.type) else "numbers, such as -0.25"
        raise GosoError(f"The {name} column must hold {kind}: {error}.") from None
    return _filled(column, np.nan)


def list_rows(column: pa.Array, name: str) -> tuple[Ints, Floats]:
    """Each list's length (0 for a null), and all their numbers."""
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if not hasattr(column, "value_lengths"):
        raise GosoError(f"The {name} column must hold a list of numbers in each row, not {column.type}.")
    return _filled(column.value_lengths(), 0), number_values(column.flatten(), name)


def _filled(column: pa.Array, value: float) -> NDArray[Any]:
    if column.null_count:  # A Python scalar would make Arrow import pandas.
        column = column.fill_null(to_arrow(np.array([value]))[0].cast(column.type))
    return to_numpy(column)


def _decoded(column: pa.Array) -> pa.Array:
    if not pa.types.is_dictionary(column.type):
        return column
    values = column.dictionary  # Arrow cannot take from the string views of polars' categoricals.
    return (values.cast(pa.large_string()) if _is_text(values.type) else values).take(column.indices)


def _is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())
