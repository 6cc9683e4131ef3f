"""The public benchmarks whose layout needs code. datasets/ has a card for each."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._files import decoded, existing_file
from ...errors import InputError
from ...formats.clouds.base import CloudFile
from ...formats.clouds.chunks import AXES
from ...formats.clouds.s3dis import S3DIS_CLASSES
from ...formats.clouds.text import TextFile
from .module import CloudData

SHAPENET_PARTS = {
    **{"Airplane": 4, "Bag": 2, "Cap": 2, "Car": 4, "Chair": 4, "Earphone": 3, "Guitar": 3},
    **{"Knife": 2, "Lamp": 4, "Laptop": 2, "Motorbike": 6, "Mug": 2, "Pistol": 3, "Rocket": 3},
    **{"Skateboard": 3, "Table": 3},
}


class S3DIS(CloudData):
    def __init__(self, test_area: int = 5, **settings: Any) -> None:
        super().__init__(**settings)
        self.test_area = test_area
        classes = {name: [code] for code, name in enumerate(S3DIS_CLASSES)}
        self.settings = replace(self.settings, classes=self.settings.classes or classes)

    def files(self) -> dict[str, list[Path]]:
        rooms = sorted(self.folder.glob("Area_*/*/Annotations"))
        if not rooms:
            raise InputError(f"{self.folder} has no Area_N/ROOM/Annotations. Check data.root.")
        test = [room for room in rooms if room.parts[-3] == f"Area_{self.test_area}"]
        return {"train": [room for room in rooms if room not in test], "test": test}


class ShapeNetPart(CloudData):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        names = [f"{name} {part}" for name, n in SHAPENET_PARTS.items() for part in range(n)]
        classes = {name: [code] for code, name in enumerate(names)}
        up_axis = self.settings.up_axis or "y"
        self.settings = replace(self.settings, classes=classes, up_axis=up_axis)

    def files(self) -> dict[str, list[Path]]:
        index = existing_file(self.folder / "synsetoffset2category.txt")
        words = decoded(index.read_bytes())[0].split()
        folders, first = dict(zip(words[::2], words[1::2], strict=False)), 0
        for name, parts in SHAPENET_PARTS.items():
            classes = list(range(first, first := first + parts))
            self.categories[name] = {"folder": folders.get(name, name), "classes": classes}
        found = {}
        for split in ("train", "val", "test"):
            listing = self.folder / f"train_test_split/shuffled_{split}_file_list.json"
            entries = json.loads(existing_file(listing).read_text("utf-8"))
            found[split] = [self.folder / f"{entry.partition('/')[2]}.txt" for entry in entries]
        return found

    def open(self, path: Path) -> CloudFile:
        file = super().open(path)
        if isinstance(file, TextFile) and file.header_line is None and len(file.fields) in (6, 7):
            file.fields = [*AXES, "nx", "ny", "nz", "label"][: len(file.fields)]
        return file
