import io
import struct

import h5py
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from affstore import InputError
from affstore.formats import table, xlsx

MATRIX = np.random.default_rng(0).normal(size=(7, 3))


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def mat5(**variables):
    return saved(lambda buffer: scipy.io.savemat(buffer, variables))


def mat73(**variables):
    def save(buffer):
        with h5py.File(buffer, "w", userblock_size=512) as file:
            for name, value in variables.items():
                file.create_dataset(name, data=value.T).attrs["MATLAB_class"] = np.bytes_("double")
            file.create_dataset("note", data=np.uint16([[104], [105]])).attrs["MATLAB_class"] = np.bytes_(
                "char"
            )

    return b"MATLAB 7.0".ljust(124) + b"\0\2IM" + saved(save)[128:]


def npy(data):
    return saved(lambda buffer: np.save(buffer, data))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


@pytest.mark.parametrize("write", [mat5, mat73, npy])
def test_matrices_round_trip(parse, write, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 6)
    assert_array_equal(parse(write(data=MATRIX)).numbers(), MATRIX)
    assert_array_equal(parse(write(data=MATRIX.T), transpose=True).numbers(), MATRIX)
    points = np.asfortranarray(np.arange(24.0).reshape(4, 3, 2))
    assert_array_equal(parse(write(data=points)).numbers(), np.arange(24).reshape(4, 6))


@pytest.mark.parametrize("write", [mat5, mat73])
def test_several_variables_need_a_choice(parse, write):
    content = write(x=MATRIX, y=np.arange(7.0)[None], z=np.ones((2, 2)))
    with pytest.raises(InputError, match=r"x \(7 x 3\), y \(7 x 1\).*--variable"):
        parse(content)
    both = parse(content, variables=("x", "y"))
    assert both.names == ["x_1", "x_2", "x_3", "y"]
    assert_array_equal(both.numbers(), np.column_stack([MATRIX, np.arange(7)]))
    with pytest.raises(InputError, match="x has 7, z has 2"):
        parse(content, variables=("x", "z"))


def test_a_struct_field_is_a_variable(parse):
    assert_array_equal(parse(mat5(trial={"joints": MATRIX, "name": "one"})).numbers(), MATRIX)


def test_structured_and_text_arrays(parse):
    records = parse(npy(np.array([(1.5, "a"), (2.5, "b")], [("x", "f4"), ("y", "U1")])))
    assert (records.names, records.text(1)) == (["x", "y"], ["a", "b"])
    assert parse(npy(np.array(["rest", "hold"]))).text(0) == ["rest", "hold"]


def test_a_workbook_with_a_title_and_a_sheet_of_notes(parse):
    rows = [["Pilot study"], [], ["subject", "x", "y"], ["001", 0.1 + 0.25, 3], [], [7, -1e-12, None]]
    sheet = parse(workbook(notes=[["Read me"]], data=rows))
    assert (sheet.names, sheet.text(0)) == (["subject", "x", "y"], ["001", "7"])
    assert_array_equal(sheet.numbers([1, 2]), [[0.35, 3], [-1e-12, np.nan]])


def test_two_sheets_of_numbers_need_a_choice(parse):
    content = workbook(one=[["a"], [1]], two=[["a"], [2]])
    with pytest.raises(InputError, match=r"'one', 'two'.*--sheet"):
        parse(content)
    assert_array_equal(parse(content, sheet="two").numbers(), [[2]])


def test_typed_columns(read, parse):
    frame = pl.DataFrame(
        {
            "id": pl.Series(["001", None], dtype=pl.Categorical),
            "count": [1, None],
            "flag": [True, False],
            "since": pl.Series([0, 1500], dtype=pl.Duration("ms")),
            "vector": pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Float32, 2)),
        }
    )
    for found in (read(frame), read(frame.lazy()), parse(saved(frame.write_parquet))):
        assert found.names == ["id", "count", "flag", "since", "vector_1", "vector_2"]
        assert found.text(0) == ["001", None]
        assert_array_equal(found.numbers([1, 2, 4, 5]), [[1, 1, 1, 2], [np.nan, 0, 3, 4]])
        assert_array_equal(found.blocks[0].seconds(3), [0, 1.5])


def test_only_a_named_pandas_index_is_a_column(read):
    frame = pd.DataFrame({0: [1.5, 2.5], "subject": [7.0, np.nan]}, index=[5, 9])
    assert (read(frame).names, read(frame).text(1)) == (["0", "subject"], ["7", None])
    assert read(frame.rename_axis("frame")).names == ["frame", "0", "subject"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([{"a": 1}])), "never unpickled"),
        (npy(MATRIX)[:-9], "cut short"),
        (npy(MATRIX * 1j), "complex"),
        (mat5(data=MATRIX)[:-9], "not a readable MAT file"),
        (mat73(data=MATRIX)[:900], "not a readable MAT file"),
        (mat5(note="words"), "no matrix"),
        (workbook(data=[[1]])[:-40], "not a readable xlsx"),
        (saved(pl.DataFrame({"a": [1]}).write_parquet)[:-3], "not a readable Parquet"),
        (b"\xd0\xcf\x11\xe0" + bytes(200), "Save it as xlsx"),
        (b"\x1f\x8b\x08\x00" + bytes(200), "not utf-8 text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_or_unsuitable_file_is_refused(parse, content, message):
    with pytest.raises(InputError, match=message):
        parse(content)


def hdf5(fill, matlab=False):
    def save(buffer):
        with h5py.File(buffer, "w", userblock_size=512 * matlab) as file:
            fill(file)

    return b"MATLAB 7.3".ljust(124) + b"\0\2IM" + saved(save)[128:] if matlab else saved(save)


def put(file, name, data, kind):
    dataset = file.create_dataset(name, data=data)
    dataset.attrs["MATLAB_class"] = np.bytes_(kind)
    return dataset


def struct73(**fields):
    def fill(file):
        for name, value in fields.items():
            if value.dtype != object:
                put(file, f"data/{name}", value[None], "double")
                continue
            codes = (np.uint16([list(text.encode())]).T for text in value)
            cells = [put(file, f"#refs#/{n}", text, "char").ref for n, text in enumerate(codes)]
            put(file, f"data/{name}", np.array([cells], h5py.ref_dtype), "cell")

    return hdf5(fill, matlab=True)


@pytest.mark.parametrize("write", [lambda **fields: mat5(data=fields), struct73], ids=["5", "7.3"])
def test_a_struct_of_columns_is_a_table(parse, write):
    columns = dict(
        zip(["frame", "confidence", "success", "AU01_r"], np.arange(12.0).reshape(4, 3), strict=True)
    )
    for variables in ((), ("data",), tuple(f"data.{name}" for name in columns)):
        found = parse(write(**columns), variables=variables)
        assert (sorted(found.names), found.tool) == (sorted(columns), "OpenFace")
        assert_array_equal(found.numbers().T, [columns[name] for name in found.names])
    found = parse(write(a=np.arange(3.0), mood=np.array(["glad", "sad", "glad"], object)))
    assert (found.names, found.text(1)) == (["a", "mood"], ["glad", "sad", "glad"])
    assert_array_equal(found.numbers([0])[:, 0], [0, 1, 2])
    with pytest.raises(InputError, match=r"data.a \(3 x 1\), data.rate \(1 x 1\).*--variable"):
        parse(write(a=np.arange(3.0), rate=np.ones(1)))


# All that an object's variable holds: where to find it in a part of the file that only MATLAB reads.
HANDLE = np.uint32([0xDD000000, 2, 1, 1, 1, 1])


def objects5(**kinds):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def opaque(name, kind):
        names = b"".join(element(1, text.encode()) for text in (name, "MCOS", kind))
        return element(14, element(6, struct.pack("<II", 17, 0)) + names + mat5(h=HANDLE[:, None])[128:])

    return mat5(x=MATRIX) + b"".join(opaque(name, kind) for name, kind in kinds.items())


def objects73(**kinds):
    def fill(file):
        put(file, "x", MATRIX.T, "double")
        for name, kind in kinds.items():
            put(file, name, HANDLE[None], kind).attrs["MATLAB_object_decode"] = 3

    return hdf5(fill, matlab=True)


@pytest.mark.parametrize("write", [objects5, objects73])
def test_a_matlab_object_is_never_read_as_numbers(parse, write):
    content = write(T="table", s="string")
    with pytest.raises(InputError, match=r"T \(MATLAB table\).*--variable"):
        parse(content)
    for name, kind in (("T", "table"), ("s", "string")):
        with pytest.raises(InputError, match=f"{name} is a MATLAB {kind}.*writetable.*'ToScalar'"):
            parse(content, variables=(name,))
    assert_array_equal(parse(content, variables=("x",)).numbers(), MATRIX)
    assert_array_equal(parse(write(when="datetime")).numbers(), MATRIX)


def test_an_object_among_a_structs_fields_is_not_left_out_in_silence(parse):
    def fill(file):
        put(file, "data/x", MATRIX.T, "double")
        put(file, "data/mood", HANDLE[None], "categorical")

    with pytest.raises(InputError, match=r"data.mood is a MATLAB categorical.*data.x with --variable"):
        parse(hdf5(fill, matlab=True))


def test_plain_hdf5_keeps_its_axes(parse, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 6)
    for data in (MATRIX, MATRIX[:1], MATRIX[:, 0]):
        content = hdf5(lambda file, data=data: file.create_dataset("group/x", data=data))
        assert_array_equal(parse(content).numbers(), data.reshape(len(data), -1))
        assert_array_equal(parse(content, transpose=True).numbers(), data.T.reshape(len(data.T), -1))


def test_a_compound_dataset_is_named_by_its_fields(parse):
    records = np.array([(0.5, (1, 2), b"a"), (1.5, (3, 4), b"b")], [("t", "f8"), ("p", "i4", 2), ("y", "S1")])
    found = parse(hdf5(lambda file: file.create_dataset("rows", data=records)))
    assert (found.names, found.text(3)) == (["t", "p_1", "p_2", "y"], ["a", "b"])
    assert_array_equal(found.numbers([0, 1, 2]), [[0.5, 1, 2], [1.5, 3, 4]])


def test_a_pandas_store_is_refused(parse):
    def fill(file):
        file["df/block0_values"] = MATRIX
        file["df"].attrs["pandas_type"] = np.bytes_("frame")

    with pytest.raises(InputError, match=r"df is a pandas object.*read_hdf"):
        parse(hdf5(fill))


def test_a_merged_cell_holds_for_its_whole_range(parse, sheet, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 6)
    monkeypatch.setattr(xlsx, "CHUNK", 7)
    rows = [
        ["Pilot"],
        ["mood", "a", "b"],
        ["glad", 1, 2],
        [None, 3],
        [None, 4, 5],
        [None, 6, 7],
        ["sad", 8, 9],
    ]
    found = parse(sheet(rows, "A1:C1", "A3:A5", "B4:C4", "A7:A8"))
    assert (found.names, found.text(0)) == (["mood", "a", "b"], ["glad"] * 3 + [None, "sad", "sad"])
    assert_array_equal(found.numbers([1, 2]), [[1, 2], [3, 3], [4, 5], [6, 7], [8, 9], [np.nan] * 2])
