import pytest

from flexnet.formats.clouds.classes import class_table


def roles(*arguments, **settings):
    return {each.name: each.role for each in class_table(*arguments, **settings) if each.role}


@pytest.mark.parametrize(
    ("codes", "output_codes", "ground"),
    [
        ({"roof": [2], "Ground": [6]}, None, "Ground"),  # the name counts before the code
        ({"roof": [6], "sol": [2, 8]}, None, "sol"),
        ({"roof": [2], "sol": [1]}, [6, 2], "sol"),  # the code that is written
        ({"roof": [6, 2], "tree": [5]}, None, None),
    ],
)
def test_at_most_one_class_is_ground(codes, output_codes, ground):
    assert roles(codes, output_codes) == ({ground: "ground"} if ground else {})


def test_noise_goes_by_name_and_vegetation_by_height_only_on_request():
    codes = {"vegetation": [5], "low noise": [70], "high noise": [18], "birds": [7]}
    noise = {"low noise": "low noise", "high noise": "high noise"}
    assert roles(codes) == noise
    assert roles(codes, given_roles={"vegetation": "vegetation by height"}) == noise | {
        "vegetation": "vegetation by height"
    }


def test_classes_keep_their_order_and_codes_and_get_distinct_colours():
    codes = {"other": [1, 0], **{f"class {n}": [n] for n in range(30, 10, -1)}}
    table = class_table(codes)
    assert [(each.name, each.codes) for each in table] == list(codes.items())
    assert [each.output_code for each in table] == [1, *range(30, 10, -1)]
    assert len({each.color for each in table}) == len(table)
