"""What a Parquet file holds besides its values: how they are stored, and what other libraries noted about them."""

import json
from collections import Counter
from typing import Any

import pyarrow
import pyarrow.parquet

_POLARS_ENUM_KEYS = b"_PL_ENUM_VALUES", b"_PL_ENUM_VALUES2"
_SPARK_SCHEMA_KEY = b"org.apache.spark.sql.parquet.row.metadata"


def read_parquet(content: bytes) -> pyarrow.Table:
    """Arrow reads INT96 times as nanoseconds, which wrap outside 1677 to 2262. Such a column gets microseconds."""
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    table = file.read()
    if not any(column.physical_type == "INT96" for column in file.schema):
        return table
    coarse = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content), coerce_int96_timestamp_unit="us").read()
    for index, field in enumerate(coarse.schema):
        if field.type != table[index].type and table[index].cast(field.type, safe=False) != coarse[index]:
            table = table.set_column(index, field, coarse[index])
    return table


def storage_options(content: bytes) -> dict[str, Any]:
    """The arguments with which pyarrow stores a table as this file does."""
    file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
    stored_as = {(column.logical_type.type, column.physical_type) for column in file.schema}
    options: dict[str, Any] = {
        "use_compliant_nested_type": False,  # The items of a list keep their name.
        "use_deprecated_int96_timestamps": ("NONE", "INT96") in stored_as and ("TIMESTAMP", "INT64") not in stored_as,
        "store_decimal_as_integer": bool(stored_as & {("DECIMAL", "INT32"), ("DECIMAL", "INT64")}),
    }
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    if file.metadata.num_rows:
        codecs = Counter(groups[0].column(index).compression for index in range(groups[0].num_columns))
        options["compression"] = codecs.most_common(1)[0][0].replace("UNCOMPRESSED", "NONE")
        options["row_group_size"] = max(group.num_rows for group in groups)
    return options


def with_column(table: pyarrow.Table, name: str, array: pyarrow.Array) -> pyarrow.Table:
    """Sets or adds a column. What pandas, polars and Spark noted about it follows."""
    index = table.schema.get_field_index(name)
    if index < 0:
        edited = table.append_column(name, array)
    else:
        edited = table.set_column(index, field_for(table.field(index), array), array)
        if array.type == table[index].type:
            return edited
    metadata = dict(table.schema.metadata or {})
    metadata.pop(_SPARK_SCHEMA_KEY, None)  # Without it, Spark takes the file's own schema.
    if b"pandas" in metadata:
        notes = json.loads(metadata[b"pandas"])
        for column in notes["columns"]:
            if column.get("field_name", column["name"]) == name:
                pandas_type = "unicode" if pyarrow.types.is_string(array.type) else "object"
                column.update(pandas_type=pandas_type, numpy_type="object", metadata=None)
        metadata[b"pandas"] = json.dumps(notes).encode()
    return edited.replace_schema_metadata(metadata or None)


def field_for(field: pyarrow.Field, array: pyarrow.Array) -> pyarrow.Field:
    """The field, as it describes its edited array."""
    metadata = dict(field.metadata or {})
    for key in metadata.keys() & _POLARS_ENUM_KEYS:
        if pyarrow.types.is_dictionary(array.type):
            values = [*_enum_values(metadata[key]), *(value.encode() for value in array.dictionary.to_pylist())]
            metadata[key] = b"".join(b"%d;%s" % (len(value), value) for value in dict.fromkeys(values))
        else:
            del metadata[key]
    return pyarrow.field(field.name, array.type, field.nullable or array.null_count > 0, metadata or None)


def _enum_values(noted: bytes) -> list[bytes]:
    """polars notes red and blue as 3;red4;blue."""
    values = []
    while noted:
        length, _, rest = noted.partition(b";")
        values.append(rest[: int(length)])
        noted = rest[int(length) :]
    return values
