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
}


def schema_of(*row_types: Any) -> Any:
    def arrow_type(annotation: Any) -> Any:
        options = get_args(annotation) if isinstance(annotation, UnionType) else [annotation]
        return ARROW_TYPES[next(option for option in options if option is not NoneType)]

    return pa.schema([(field.name, arrow_type(field.type)) for row in row_types for field in fields(row)])


def table_of(columns: Mapping[str, Any], schema: Any) -> Any:
    """A column that is absent is null."""
    count = len(next(iter(columns.values())))

    def array(field: Any) -> Any:
        values = columns.get(field.name)
        if values is None:
            return pa.nulls(count, field.type)
        if isinstance(values, np.ma.MaskedArray):
            return pa.array(values.data, field.type, mask=np.ma.getmaskarray(values))
        return pa.array(values, field.type)

    return pa.Table.from_arrays([array(field) for field in schema], schema=schema)
