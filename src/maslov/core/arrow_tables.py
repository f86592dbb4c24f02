"""Rows as Arrow tables, typed by their dataclasses, so that every shard and frame has one schema."""

from collections.abc import Mapping
from dataclasses import fields
from types import NoneType, UnionType
from typing import Any, get_args

import numpy as np
import pyarrow as pa

ARROW_TYPES = {
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    str: pa.string(),
    tuple[str, ...]: pa.list_(pa.string()),
    tuple[float, ...]: pa.list_(pa.float32()),  # single precision, since a row may have hundreds
}


def schema_of(*row_types: Any) -> pa.Schema:
    """A schema with a column for each field of the given dataclasses, in their order."""
    columns = []
    for row_type in row_types:
        for field in fields(row_type):
            columns.append((field.name, _arrow_type(field.type)))
    return pa.schema(columns)


def table_of(columns: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
    """A table from columns of equal length. A column of the schema that is not given is null throughout."""
    first_column = next(iter(columns.values()))
    rows = len(first_column)
    arrays = [_arrow_array(columns.get(field.name), field.type, rows) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _arrow_type(annotation: Any) -> pa.DataType:
    # Every Arrow column may hold nulls, so `int | None` has the same type as `int`.
    if isinstance(annotation, UnionType):
        annotation = next(option for option in get_args(annotation) if option is not NoneType)
    return ARROW_TYPES[annotation]


def _arrow_array(values: Any, arrow_type: pa.DataType, rows: int) -> pa.Array:
    if values is None:
        return pa.nulls(rows, arrow_type)
    if isinstance(values, np.ma.MaskedArray):
        return pa.array(values.data, arrow_type, mask=np.ma.getmaskarray(values))
    if isinstance(values, np.ndarray) and values.ndim == 2:  # a list for each row
        return pa.ListArray.from_arrays(np.arange(rows + 1) * values.shape[1], values.ravel()).cast(arrow_type)
    return pa.array(values, arrow_type)
