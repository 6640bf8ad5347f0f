"""Filling a Parquet file or a DataFrame changes its blank labels, and nothing else."""

import datetime
import os
import subprocess
import sys
from decimal import Decimal

import pandas
import polars
import polars.testing
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from writing_back import blanks_filled, fill_blanks

from novelpair.filling.combinations import read_combinations
from novelpair.labels.schema import Field, Schema
from novelpair.tables.frame_editing import edited_frame

TICKS = st.integers(-(2**62), 2**62)
TEXT = st.text(max_size=4)
OTHER_TYPES = {
    pa.int8(): st.integers(-128, 127),
    pa.int64(): TICKS,
    pa.uint64(): st.integers(0, 2**64 - 1),
    pa.float32(): st.floats(width=32, allow_nan=False),
    pa.bool_(): st.booleans(),
    pa.large_string(): TEXT,
    pa.binary(): st.binary(max_size=4),
    pa.decimal128(12, 2): st.integers(-(10**11), 10**11).map(lambda cents: Decimal(cents) / 100),
    pa.date32(): st.dates(),
    pa.time64("us"): st.times(),
    pa.timestamp("us"): st.datetimes(),
    pa.timestamp("ns", "Europe/Berlin"): TICKS,
    pa.duration("ns"): TICKS,
    pa.dictionary(pa.int32(), pa.string()): st.sampled_from(["a", "b"]),
    pa.list_(pa.int16()): st.lists(st.integers(0, 9), max_size=2),
    pa.map_(pa.string(), pa.int32()): st.just([("a", 1)]),
    pa.struct({"at": pa.timestamp("ns"), "by": pa.string()}): st.fixed_dictionaries({"at": TICKS, "by": TEXT}),
}
TEXT_TYPES = [pa.string(), pa.large_string(), pa.dictionary(pa.int8(), pa.string())]
BLANK_TYPES = [pa.null(), pa.float64(), pa.int64(), pa.bool_(), pa.timestamp("us")]


@st.composite
def tables(draw):
    columns = {"title": pa.array(["a", "b", "c"])}
    columns["attribute"] = pa.array(["red", None, "red"], draw(st.sampled_from(TEXT_TYPES)))
    columns["object"] = pa.nulls(3, draw(st.sampled_from(TEXT_TYPES + BLANK_TYPES)))
    for number, kind in enumerate(draw(st.lists(st.sampled_from(list(OTHER_TYPES)), min_size=1, max_size=5))):
        values = draw(st.lists(st.none() | OTHER_TYPES[kind], min_size=3, max_size=3))
        columns[f"other{number}"] = pa.array(values, kind)
    return pa.table(columns, metadata={"owner": "shop"})


@settings(max_examples=60)
@given(tables(), st.sampled_from(["none", "snappy", "zstd", "gzip", "lz4"]), st.booleans())
def test_filling_any_parquet_file_changes_only_its_blanks(tmp_path_factory, table, compression, notes):
    folder = tmp_path_factory.mktemp("types")
    source, out = folder / "in.parquet", folder / "out.parquet"
    pq.write_table(table, source, compression=compression)
    fill_blanks(source, out, notes=notes)

    others = [name for name in table.column_names if name not in ("attribute", "object")]
    assert pq.read_table(out).select(others).equals(pq.read_table(source).select(others), check_metadata=True)
    pandas.testing.assert_frame_equal(pandas.read_parquet(out)[others], pandas.read_parquet(source)[others])
    polars.testing.assert_frame_equal(polars.read_parquet(out)[others], polars.read_parquet(source)[others])
    for filled in pq.read_table(out).to_pydict(), pandas.read_parquet(out), polars.read_parquet(out):
        assert (list(filled["attribute"]), list(filled["object"])) == (["red", "new", "red"], ["new"] * 3)
    assert len({pq.read_metadata(file).row_group(0).column(0).compression for file in (source, out)}) == 1


@pytest.fixture
def files(tmp_path):
    return tmp_path / "in.parquet", tmp_path / "out.parquet"


def shop(**columns):
    return {"title": ["a", "b"], "attribute": ["red", None], "object": ["hat", "hat"]} | columns


@pytest.mark.parametrize("backend", ["numpy_nullable", "pyarrow"])
def test_pandas_opens_a_column_that_was_all_blank(files, backend):
    frame = pandas.DataFrame(shop(attribute=[float("nan")] * 2, stock=[1, None])).convert_dtypes(dtype_backend=backend)
    frame.to_parquet(files[0])
    fill_blanks(*files)
    filled = pandas.read_parquet(files[1])
    assert (list(filled["attribute"]), filled["stock"].dtype) == (["new", "new"], frame["stock"].dtype)


def test_a_polars_enum_gains_the_value(files):
    frame = polars.DataFrame(shop(), schema_overrides={"attribute": polars.Enum(["grün;", "red"])})
    frame.write_parquet(files[0])
    fill_blanks(*files)
    for filled in polars.read_parquet(files[1]), filled_frame(frame):
        assert list(filled["attribute"]) == ["red", "new"]
        assert filled["attribute"].dtype == polars.Enum(["grün;", "red", "new"])


def test_int96_keeps_its_last_day_and_its_nanoseconds(files):
    until = [datetime.datetime(9999, 12, 31), datetime.datetime(1, 1, 1)]
    table = pa.table(shop(until=until, seen=pa.array([1, 10**18 + 1], pa.timestamp("ns"))))
    pq.write_table(table, files[0], use_deprecated_int96_timestamps=True, store_schema=False)
    fill_blanks(*files)
    assert pq.read_table(files[1], coerce_int96_timestamp_unit="us")["until"].to_pylist() == until
    assert pq.read_table(files[1])["seen"] == table["seen"]
    assert pq.read_metadata(files[1]).schema.column(3).physical_type == "INT96"


def test_times_that_python_cannot_hold_need_no_pandas(files):
    nanoseconds = pa.array([1, 2], pa.timestamp("ns"))
    table = pa.table(
        shop(
            seen=nanoseconds,
            log=pa.array([[{"at": 1}], None], pa.list_(pa.struct({"at": pa.timestamp("ns", "UTC")}))),
            took=pa.array([1, 2], pa.duration("ns")),
            opens=pa.array([1, 2], pa.time64("ns")),
            never=pa.array([2**31 - 1, 0], pa.date32()),
        )
    )
    pq.write_table(table, files[0])
    (files[0].parent / "pandas.py").write_text("raise ImportError")
    script = "import sys, pathlib, writing_back; writing_back.fill_blanks(*map(pathlib.Path, sys.argv[1:]))"
    path = os.pathsep.join([str(files[0].parent), *sys.path])
    subprocess.run([sys.executable, "-c", script, *files], env=os.environ | {"PYTHONPATH": path}, check=True)
    assert pq.read_table(files[1]).drop_columns("attribute") == pq.read_table(files[0]).drop_columns("attribute")


def filled_frame(frame, value="new", **options):
    rows, edits = blanks_filled(frame, value, **options)
    return edited_frame(rows.table.grid, edits)


def test_a_label_inside_a_record_is_written_there(files):
    styles = [{"look": {"colour": "red"}, "fit": 1}, {"look": {"colour": None}, "fit": 2}, None]
    expected = [styles[0], {"look": {"colour": "new"}, "fit": 2}, {"look": {"colour": "new"}, "fit": None}]
    table = pa.table({"title": ["a", "b", "c"], "style": styles, "object": ["hat"] * 3})
    column = {"attribute_column": "style.look.colour"}
    pq.write_table(table, files[0])
    fill_blanks(*files, **column)
    assert pq.read_table(files[1]).to_pydict() == table.to_pydict() | {"style": expected}
    for frame in polars.from_arrow(table), table.to_pandas(), table.to_pandas(types_mapper=pandas.ArrowDtype):
        filled = filled_frame(frame, **column)
        assert list(filled.columns) == table.column_names
        assert [style["look"] for style in filled["style"]] == [style["look"] for style in expected]
        assert list(frame["style"])[1]["look"] == {"colour": None}


@pytest.mark.parametrize(
    "dtype",
    ["string[pyarrow]", "Int64", "float32", "boolean", "datetime64[ns]", "category", "Sparse[float]", "Sparse[object]"]
    + [pandas.ArrowDtype(kind) for kind in (*TEXT_TYPES, *BLANK_TYPES)],
    ids=str,
)
def test_a_blank_pandas_column_of_any_type_is_filled(dtype):
    frame = pandas.DataFrame(shop(attribute=[None, None]), index=[7, 7]).astype({"attribute": dtype})
    frame["sparse"] = pandas.arrays.SparseArray([0.0, 1.5], fill_value=0.0)
    frame["price"] = pandas.array([1.0, None], "double[pyarrow]")
    frame["tags"] = pandas.array([["a", "b"], None], pandas.ArrowDtype(pa.list_(pa.string())))
    filled = filled_frame(frame, "2024 red")
    assert list(filled["attribute"]) == ["2024 red"] * 2 and frame["attribute"].isna().all()
    pandas.testing.assert_frame_equal(filled.drop(columns="attribute"), frame.drop(columns="attribute"))


@pytest.mark.parametrize("dtype", ["Int64", "float32", "int64[pyarrow]", "Sparse[float]"])
def test_a_pandas_column_keeps_a_type_that_holds_the_value(dtype):
    frame = pandas.DataFrame(shop(attribute=[36, None])).astype({"attribute": dtype})
    filled = filled_frame(frame, "38")["attribute"]
    assert (list(filled), filled.dtype) == ([36, 38], frame["attribute"].dtype)
    assert list(filled_frame(frame, "38.5")["attribute"]) == [36, 38.5]


@pytest.mark.filterwarnings("error")
def test_a_lazy_frame_is_collected():
    assert filled_frame(polars.LazyFrame(shop())).to_dict(as_series=False) == shop(attribute=["red", "new"])


@pytest.mark.parametrize("make", [pandas.DataFrame, polars.DataFrame, polars.LazyFrame, pa.table])
def test_a_frame_lists_combinations(make):
    fields = Field("type", ("hat", "bag")), Field("colour", ("red", "blue"))
    schema = Schema(fields=fields, attribute="colour", object="type")
    (found,) = read_combinations(schema, None, make({"Colour": ["blue"], "type": ["hat"]}))
    (expected,) = read_combinations(schema, None, [{"type": "hat", "colour": "blue"}])
    assert repr(found) == repr(expected)
