import numpy as np
import pytest

from flexnet.data import read_cloud
from flexnet.errors import InputError
from flexnet.formats.clouds.reading import clouds_among, open_cloud
from flexnet.formats.clouds.writing import write_labelled

POINTS = [[1.5, 2, -3.25], [4, 5.5, 6]]
FORMS = {
    "plain.xyz": "1.5 2 -3.25\n4 5.5 6",
    "blanks.XYZ": "  1.5   2  -3.25 \r\n\r\n  4 5.5\t6\r\n\r\n",
    "old_mac.txt": "1.5 2 -3.25\r4 5.5 6\r",
    "commas.csv": "1.5, 2, -3.25\n4, 5.5, 6\n",
    "trailing.csv": "x,y,z,\n1.5,2,-3.25,\n4,5.5,6,\n",
    "trailing_bare.csv": "1.5,2,-3.25,\n4,5.5,6,\n",
    "tabs.txt": "X\tY\tZ\n1.5\t2\t-3.25\n4\t5.5\t6\n",
    "excel.csv": "\ufeffx;y;z\r\n1,5;2;-3,25\r\n4;5,5;6\r\n;;\r\n",
    "decimal_commas.txt": "1,5 2 -3,25\n4 5,5 6\n",
    "bom.xyz": "\ufeff1.5 2 -3.25\n4 5.5 6\n",
    "order.csv": '"id","Z","Easting (m)","Northing (m)"\n1,-3.25,1.5,2\n2,6,4,5.5\n',
    "words.csv": 'name,x,y,z\n"wall, é",1.5,2,-3.25\nroof,4,5.5,6\n',
    "cloudcompare.txt": "//X,Y,Z,Scalar field\n2\n1.5,2,-3.25,7\n4,5.5,6,8\n",
    "comments.xyz": "# by hand, 1 2 3\n// x y z\n1.5 2 -3.25\n# more\n4 5.5 6\n",
    "late_note.csv": "x,y,z,Elevation,note\n1.5,2,-3.25,9,\n4,5.5,6,9,kerb\n",
    "gap.tsv": "id\tnote\tx\ty\tz\n1\t\t1.5\t2\t-3.25\n2\tkerb\t4\t5.5\t6\n",
    "scans.pts": "1\n1.5 2 -3.25 -900 1 2 3\n1\n4 5.5 6 12 255 0 0\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("name", FORMS)
def test_every_form_reads_and_takes_labels(tmp_path, name, encoding):
    path = tmp_path / name
    path.write_bytes(FORMS[name].encode(encoding))
    before = read_cloud(path)
    assert before.xyz.tolist() == POINTS
    for lap, codes in enumerate(([1, 1], [2, 65])):
        write_labelled(open_cloud(path), path := tmp_path / f"{lap}{name}", np.int32(codes))
    after = read_cloud(path)
    assert after.xyz.tolist() == POINTS and after["prediction"].tolist() == [2, 65]
    assert {n: v.tolist() for n, v in before.fields.items()} == {
        n: v.tolist() for n, v in after.fields.items() if n != "prediction"
    }


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ("200 10 30|90 250 220", "red green blue"),
        ("0 0 1|0.6 0.8 0", "nx ny nz"),
        ("200 10 30 2|90 250 220 6", "red green blue column_7"),
        ("-900 200 10 30|1500 90 250 220", "column_4 red green blue"),
        ("7|2", "column_4"),
    ],
)
def test_columns_without_a_header(tmp_path, rows, names):
    (tmp_path / "a.txt").write_text("".join(f"1 2 3 {row}\n" for row in rows.split("|")))
    assert list(read_cloud(tmp_path / "a.txt").fields) == names.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n4 5\n", "line 2 has 2 values"),
        ("x,y,z\n1,2,3\n4,five,6\n", r"line 3, column 2 \(y\), has 'five'"),
        ("x,y,z\n1 m,2,3\n4,5,6\n", r"line 2, column 1 \(x\), has '1 m'"),
        ("x,y,z\n1,2,3\n#REF!,5,6\n", r"line 3, column 1 \(x\), has '#REF!'"),
        ("# id lon lat h\n1 5.1 52.2 3\n", "which columns are the coordinates"),
        ("a,b,c\n1,2,3\n", "which columns are the coordinates"),
        ("Scanned on Monday.\n", "no rows of at least three numbers"),
    ],
)
def test_faults_name_the_file_and_line(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=f"a.txt.*{message}"):
        read_cloud(tmp_path / "a.txt")


def test_missing_values_keep_their_row(tmp_path):
    (tmp_path / "a.csv").write_text("x,y,z,label\n#N/A,2,3,NA\n4,5,6,\n7,8,9,2\n")
    cloud = read_cloud(tmp_path / "a.csv")
    np.testing.assert_array_equal([cloud.x, cloud.label], [[np.nan, 4, 7], [np.nan, np.nan, 2]])


def test_notes_beside_scans_are_skipped_aloud(tmp_path, warnings_logged):
    (tmp_path / "README.txt").write_text("Scanned on Monday.\nBy van.\n")
    (tmp_path / "scan.txt").write_text("1 2 3\n")
    assert clouds_among(sorted(tmp_path.iterdir())) == [tmp_path / "scan.txt"]
    assert "README.txt" in warnings_logged[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("header", ["", "x,y,z\r\n"])
def test_a_byte_order_mark_is_read_and_kept(tmp_path, encoding, header):
    (tmp_path / "a.csv").write_bytes(f"\ufeff{header}1,2,3\r\n4,5,6\r\n".encode(encoding))
    write_labelled(open_cloud(tmp_path / "a.csv"), tmp_path / "b.csv", np.int32([7, 8]))
    text, out = (tmp_path / "b.csv").read_bytes().decode(encoding), read_cloud(tmp_path / "b.csv")
    assert text.rfind("\ufeff") == 0
    assert out.xyz.tolist() == [[1, 2, 3], [4, 5, 6]] and out.prediction.tolist() == [7, 8]


@pytest.mark.parametrize(
    "rows",
    [
        'x,y,z,intensity\n"652,001.25",2,3.5,"1,200"\n',
        'x,y,z,intensity\n652001.25,2,3.5,"1,200"\n',
        "x;y;z;intensity\n652.001,25;2;3,5;1.200\n",
        "x;y;z;intensity\n652001,25;2,000;3,500;1200\n",
    ],
)
def test_other_cells_tell_thousands_from_decimals(rows, tmp_path):
    (tmp_path / "a.csv").write_text(rows)
    cloud = read_cloud(tmp_path / "a.csv")
    assert cloud.xyz.tolist() == [[652001.25, 2, 3.5]] and cloud["intensity"].tolist() == [1200]


def test_a_column_that_starts_empty_and_a_first_row_with_a_line_break(tmp_path):
    rows = ['0,0,0,"two\nlines",', *["1,2,3,,"] * 5000, "4,5,6,,pole"]
    (tmp_path / "a.csv").write_text("\n".join(["x,y,z,note,remark", *rows]))
    cloud = read_cloud(tmp_path / "a.csv")
    assert (len(cloud), cloud.note[0], cloud.remark[-1]) == (5002, "two\nlines", "pole")
