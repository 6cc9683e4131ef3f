"""A file of check points reads alike however it is saved, or is refused by its line."""

import pytest

from flexnet.errors import InputError
from flexnet.survey.products.control import read_control

VEGETATED = "hardwood", "orchard", "Broadleaf", "tall grass", "Brush and trees", "VVA"
OPEN = "street", "no vegetation", "Non-vegetated", "short grass", "Bare Earth", "NVA", ""


@pytest.mark.parametrize("column", ["cover", "Land Cover Type", "Class", "Description"])
def test_covers_are_understood_by_their_whole_words(tmp_path, column):
    rows = [f"p,1,2,3,{cover}" for cover in VEGETATED + OPEN]
    (tmp_path / "a.csv").write_text("\n".join([f"id,x,y,z,{column}", *rows]))
    expected = [True] * len(VEGETATED) + [False] * len(OPEN)
    assert read_control(tmp_path / "a.csv").is_overgrown.tolist() == expected


@pytest.mark.parametrize("cover", ["grass", "open forest", "roadside", "not open", "3"])
def test_an_unclear_cover_is_refused_by_its_line(tmp_path, cover):
    (tmp_path / "a.csv").write_text(f"id,x,y,z,Land Cover Type\na,1,2,3,open\nb,1,2,3,{cover}\n")
    with pytest.raises(InputError, match=f"line 3 has the cover '{cover}'"):
        read_control(tmp_path / "a.csv")


def test_a_name_may_give_the_cover_and_a_remark_does_not(tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y,z,remark\nNVA1,1,2,3,near tree\nVVA_2,1,2,3,nail\n")
    assert read_control(tmp_path / "a.csv").is_overgrown.tolist() == [False, True]


def test_accents_are_right_or_refused(tmp_path):
    text = "id,x,y,z\nBrücke,1,2,3\n"
    (tmp_path / "a.csv").write_bytes(text.encode("utf-16"))
    assert read_control(tmp_path / "a.csv").ids == ["Brücke"]
    (tmp_path / "a.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match="line 2 has letters that are not UTF-8"):
        read_control(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        ("terrain", ["Road", "Tall Grasses"], [False, True]),
        ("vegetated", ["no", "Yes"], [False, True]),
        ("cover", ["Urban Areas", "Forested"], [False, True]),
        ("Date recovered", ["May", "June"], [False, False]),
        ("surveyor", ["Woods", "Woods"], [False, False]),
        ("class", ["open", "meadow"], None),
        ("type", ["grass", "marsh"], None),
    ],
)
def test_a_column_is_a_cover_by_its_name_and_its_cells(tmp_path, column, cells, expected):
    (path := tmp_path / "a.csv").write_text(
        "\n".join([f"id,x,y,z,{column}", *(f"p,1,2,3,{c}" for c in cells)])
    )
    if expected is None:
        with pytest.raises(InputError, match="has the cover"):
            read_control(path)
    else:
        assert read_control(path).is_overgrown.tolist() == expected
