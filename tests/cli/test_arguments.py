import dataclasses
import re
import shutil
from pathlib import Path

import hydra
import pytest
import yaml

import flexnet
from flexnet.cli.settings import _parse_yaml
from flexnet.cli.usage import USAGE, usage
from tests.commands import ROOT, SCANS, run, run_installed

pytestmark = pytest.mark.usefixtures("undrawn")

NAMES = [
    "café",
    "scan (1)",
    "a,b",
    "2024_01",
    "[x] <b>",
    "it's",
    "a=b",
    "${HOME}",
    "1e3",
    "back\\slash",
    "???",
]


@pytest.mark.parametrize("name", NAMES)
def test_ordinary_names_need_only_shell_quoting(photo_model, pairs, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    shutil.copy(photo_model, f"{name}.ckpt")
    shutil.copy(pairs / "val/input/6.png", f"{name}.png")
    run("predict", f"ckpt={name}.ckpt", f"input={name}.png", f"output={name}/")
    assert (tmp_path / name / f"{name}.png").exists()


def test_a_tilde_is_the_home_folder(photo_model, pairs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copy(pairs / "val/input/6.png", tmp_path / "a.png")
    run("predict", f"ckpt={photo_model}", "input=~/a.png", "output=~/b.jpg")
    assert (tmp_path / "b.jpg").read_bytes().startswith(b"\xff\xd8")


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("data.rot=x", "data.rot is not a setting. Did you mean data.root?"),
        (
            "data.augmnt.scale=0",
            "data.augmnt.scale is not a setting. Did you mean data.augment.scale?",
        ),
        ("max_epochs=3", "Did you mean trainer.max_epochs?"),
        ("experiment=lidar", "Did you mean lidarhd?"),
        ("model.conv=dens", "Did you mean dense?"),
        ("trainer.accelerator=cpuu", "Did you mean cpu?"),
        ("trainer.precision=bf16-mixd", "Did you mean bf16-mixed?"),
        ("trainer.max_epochs=ten", "trainer.max_epochs: expected"),
        ("task.optimizer=adam", "Did you mean adamw?"),
        ("task.lr=fast", "task.lr: expected float, got 'fast'"),
        ("+data.augment.sloop=1", "Did you mean slope?"),
        ("data.batch_size=0", "data.batch_size: expected a number of at least 1"),
        ("data.label_field=lable", "Did you mean label?"),
        ("data.root=nowhere", "nowhere does not exist"),
        ("task=enhancement", "Pass task=segmentation"),
        ("trust=no", "trust: expected true or false"),
        ("+data.splits={valid:a}", "data.splits: expected train, val or test"),
        ("scans", "Expected key=value"),
        ("init=absent.ckpt", "absent.ckpt does not exist"),
    ],
)
def test_mistakes_name_themselves_and_leave_nothing(scans, tmp_path, argument, message):
    printed = run(
        "train", *SCANS, f"data.root={scans}", f"output_dir={tmp_path}/run", argument, status=1
    )
    assert message in printed and len(printed.splitlines()) == 1
    assert not list(tmp_path.iterdir())


def test_a_missing_setting_is_asked_for():
    assert "ckpt is needed" in run("predict", status=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("start", ["", "---\r\n", "# My site\r\n\r\n"])
def test_yaml_as_people_save_it(tmp_path, encoding, start):
    (tmp_path / "experiment").mkdir()
    text = start + "# @package _global_\r\n# Relevé\r\ndata:\r\n  classes: {végétation: [65]}\r\n"
    (tmp_path / "experiment/mine.yaml").write_bytes(text.encode(encoding))
    shown = yaml.safe_load(
        run("train", "--config-dir", tmp_path, "experiment=mine", "--cfg", "job")
    )
    assert shown["data"]["classes"] == {"végétation": [65]}


def test_a_windows_byte_is_harmless_in_a_comment_and_refused_in_a_name(tmp_path):
    (tmp_path / "experiment").mkdir()
    arguments = "train", "--config-dir", tmp_path, "experiment=mine", "--cfg", "job"
    text = "# @package _global_\nseed: 7 # Relevé\n"
    (tmp_path / "experiment/mine.yaml").write_bytes(text.encode("cp1252"))
    assert yaml.safe_load(run(*arguments))["seed"] == 7
    (tmp_path / "experiment/mine.yaml").write_bytes(f"{text}output_dir: é".encode("cp1252"))
    assert "Save it as UTF-8" in run(*arguments, status=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data:\n  voxel_sise: 1", "Did you mean voxel_size?"),
        ("trainr: {}", "Did you mean trainer?"),
        ("data:\n\troot: a", "mine.yaml is not valid YAML"),
    ],
)
def test_mistakes_in_yaml(tmp_path, text, message):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text(f"# @package _global_\n{text}\n")
    assert message in run(
        "train", "--config-dir", tmp_path, "experiment=mine", f"output_dir={tmp_path}/run", status=1
    )


def test_classes_on_the_command_line(scans, tmp_path):
    run(
        "train",
        *SCANS,
        f"data.root={scans}",
        "data.classes={sol:[2],bâti:[9,6]}",
        f"output_dir={tmp_path}",
    )
    assert flexnet.load(tmp_path).spec.codes == {"sol": [2], "bâti": [9, 6]}


@pytest.mark.parametrize("command", USAGE)
def test_help_is_short_has_an_example_and_loads_no_library(command, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    printed = run_installed(f"flexnet-{command}", "--help")
    imported = {line.rpartition("|")[2].strip() for line in printed.splitlines() if "|" in line}
    assert f"  flexnet-{command}" in printed and "flexnet.cli" in imported
    assert "torch" not in imported and "hydra" not in printed
    assert len(usage(command).splitlines()) < 25


def test_what_people_type_means_what_they_meant(scans, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~$tmp").mkdir(), Path("~$tmp/a.ply").write_bytes((scans / "val/2.ply").read_bytes())
    assert "1 written" in run("predict", "ckpt=airborne", "input=~$tmp", "output=out")
    printed = run("predict", "ckpt=airborne", "input=~$tmp/a.ply", "output=v1.3/", "keep=2,9")
    assert Path("v1.3/a.ply").exists() and "of class 2" in printed and "of class 9" in printed


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("classes", "{1:2:[2],b:6}", {"1:2": [2], "b": 6}),
        ("classes", '{"1:2":[2], low plants: [3,4]}', {"1:2": [2], "low plants": [3, 4]}),
        ("classes", "[1:2,b]", ["1:2", "b"]),
        ("label_map", "{2:1:2,3:[1:2,b],4:'c'}", {2: "1:2", 3: ["1:2", "b"], 4: "c"}),
        ("output_codes", "{1:2:5}", {"1:2": 5}),
        (
            "sources",
            "{a:{root:D:/x,label_map:{2:g}}}",
            {"a": {"root": "D:/x", "label_map": {2: "g"}}},
        ),
    ],
)
def test_a_name_may_have_a_colon(key, typed, meant):
    assert _parse_yaml(key, typed) == meant


@pytest.mark.parametrize("command", ["predict", "eval", "products"])
def test_help_gives_the_defaults_that_the_command_has(command):
    config = yaml.safe_load(run(command.replace("eval", "evaluate"), "--cfg", "job"))
    shown = dict(re.findall(r"(\w+)=(\S*)", usage(command).split("\n\n")[-2]))
    assert len(shown) > 5 and "memory_gb" in shown
    assert {name: yaml.safe_load(text) for name, text in shown.items()}.items() <= config.items()
    assert all(f"  {name}=" in usage(command, in_full=True) for name in shown)


@pytest.mark.parametrize(
    "name", ["data/clouds", "data/image_pairs", "task/segmentation", "task/enhancement"]
)
def test_a_group_has_exactly_the_keys_of_its_dataclass(name):
    config = yaml.safe_load((ROOT / f"configs/{name}.yaml").read_text())
    config = config.get("task", config)
    kind = hydra.utils.get_class(config.pop("_target_")).settings_type
    assert {*config, "seed"} == {field.name for field in dataclasses.fields(kind)}
