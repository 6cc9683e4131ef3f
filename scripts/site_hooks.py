"""MkDocs hooks that bring the files from outside docs/ into the site.

Links are written as they work in the repository, and are moved here to where they work in the site.
"""

import posixpath
import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File

ROOT = Path(__file__).resolve().parent.parent
OUTSIDE = ["README.md", "CHANGELOG.md", "datasets/*.md", "flexnet/pretrained/*.md"]
LINKED = ["LICENSE", "configs/*.yaml", "tests/plugins/toy.py", "tests/plugins/experiment/*.yaml"]
RELATIVE_LINK = re.compile(r"(?<=\]\()(?![a-z]+:)[^)#\s]+")


def _in_site(path: Path) -> str:
    name = path.resolve().relative_to(ROOT).as_posix()
    return "index.md" if name == "README.md" else name.removeprefix("docs/")


def on_files(files: Any, config: Any) -> None:
    for path in (path for pattern in OUTSIDE + LINKED for path in ROOT.glob(pattern)):
        files.append(File.generated(config, _in_site(path), abs_src_path=str(path)))


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    folder, here = Path(page.file.abs_src_path).parent, posixpath.dirname(page.file.src_uri)
    return RELATIVE_LINK.sub(
        lambda link: posixpath.relpath(_in_site(folder / link[0]), here or "."), markdown
    )
