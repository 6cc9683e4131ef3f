import numpy as np
import PIL.Image
import pytest

from flexnet.data import Image, ImagePairs, write_image
from flexnet.errors import InputError

pytestmark = pytest.mark.usefixtures("undrawn")


def photos(root, *names, size=(12, 16), value=51, dtype=np.uint8):
    for name in names:
        write_image(root / name, Image(np.full((*size, 3), value, dtype)))


def found(root):
    return {
        split: [pair.target.name for pair in pairs]
        for split, pairs in ImagePairs(str(root)).files().items()
    }


def prepared(root, **settings):
    data = ImagePairs(str(root), **settings)
    data.prepare()
    return data


def test_pairs_go_by_stem_and_litter_is_skipped(tmp_path):
    photos(
        tmp_path,
        "Before/IMG_1.JPG",
        "After/img_1.tif",
        "Before/caf\u00e9.v2.png",
        "After/cafe\u0301.v2.png",
    )
    for litter in (".DS_Store", "._IMG_1.JPG", "Thumbs.db"):
        (tmp_path / "Before" / litter).write_text("litter")
    assert found(tmp_path) == {"all": ["cafe\u0301.v2.png", "img_1.tif"]}
    photos(tmp_path, "Before/alone.png")
    with pytest.raises(InputError, match=r"no partner.*alone\.png"):
        found(tmp_path)


def test_the_hdrnet_layout(tmp_path):
    photos(
        tmp_path, *(f"train/{side}/{name}.png" for side in ("input", "output") for name in "abc")
    )
    (tmp_path / "train/filelist.txt").write_bytes(b"\xef\xbb\xbfc.png\r\na.png\r\n\r\n")
    assert found(tmp_path) == {"train": ["c.png", "a.png"]}


def test_the_lol_layout(tmp_path):
    photos(
        tmp_path, "our485/low/2.png", "our485/high/2.png", "eval15/low/1.png", "eval15/high/1.png"
    )
    assert found(tmp_path) == {"train": ["2.png"], "test": ["1.png"]}


@pytest.mark.parametrize("inner", ["", "JPG/480p/"])
def test_the_fivek_layout(tmp_path, inner):
    photos(
        tmp_path,
        *(f"{side}/{inner}a000{n}.jpg" for side in ("input", "expertC") for n in (1, 2, 3)),
    )
    for name, number in (("train_input", 1), ("train_label", 2), ("test", 3), ("latest_notes", 9)):
        (tmp_path / f"{name}.txt").write_text(f"a000{number}\n")
    assert found(tmp_path) == {"train": ["a0001.jpg", "a0002.jpg"], "test": ["a0003.jpg"]}


def test_each_file_is_scaled_by_its_own_depth(tmp_path):
    photos(tmp_path, "input/a.png", "target/b.png", size=(700, 900))
    photos(tmp_path, "target/a.tif", "input/b.png", size=(700, 900), value=13107, dtype=np.uint16)
    samples = prepared(tmp_path).samples
    assert all(
        (image - 0.2).abs().max() < 1e-6 for index in (0, 1) for image in samples[index].values()
    )


def test_sides_are_turned_upright_before_they_must_match(tmp_path):
    photos(tmp_path, "input/a.png")
    photos(tmp_path, "target/a.jpg", size=(16, 12))
    with pytest.raises(InputError, match=r"a\.png is 16 x 12, but .*a\.jpg is 12 x 16"):
        prepared(tmp_path)
    (exif := PIL.Image.Exif())[274] = 6
    PIL.Image.new("RGB", (12, 16)).save(tmp_path / "target/a.jpg", exif=exif)
    assert len(prepared(tmp_path).samples.paths) == 1


def test_pairs_of_one_scene_stay_in_one_split(tmp_path):
    random = np.random.default_rng(0)
    for scene in range(10):
        target = Image(random.integers(256, size=(12, 12, 3), dtype=np.uint8))
        for shot in range(3):
            write_image(tmp_path / f"target/{scene}_{shot}.png", target)
            write_image(tmp_path / f"input/{scene}_{shot}.png", Image(target.data // (shot + 2)))
    data = prepared(tmp_path)
    assert len(data.samples.paths) == 24
    assert [len({pair.input.name[0] for pair in pairs}) for pairs in data.held_out.values()] == [
        1,
        1,
    ]


def test_turning_and_shuffling_keep_the_three_images_of_a_sample_in_step(tmp_path):
    photo = np.random.default_rng(0).integers(128, size=(8, 8, 3), dtype=np.uint8)
    write_image(tmp_path / "input/a.png", Image(photo))
    write_image(tmp_path / "target/a.png", Image(2 * photo))
    augment = {"crop": 0, "turn": True, "shuffle_colors": True}
    samples = prepared(tmp_path, sample_size=8, thumbnail_size=8, augment=augment).samples
    seen = set()
    for sample in map(samples.__getitem__, range(400)):
        np.testing.assert_allclose(sample["target"], 2 * sample["input"], atol=1e-6)
        np.testing.assert_allclose(sample["thumbnail"], sample["input"], atol=1e-6)
        seen.add(sample["input"].numpy().tobytes())
    assert len(seen) == 8 * 6  # the symmetries of a square, and the orders of three colours
