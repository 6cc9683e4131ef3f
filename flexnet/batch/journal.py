"""What a batch has begun and finished, for the process that takes over if this one crashes."""

import contextlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

VARIABLE = "FLEXNET_JOURNAL"  # names the file. Without it, nothing is noted.


class Journal:
    def __init__(self) -> None:
        self.path = os.environ.get(VARIABLE)
        lines = Path(self.path).read_text("utf-8").splitlines() if self.path else []
        events = [json.loads(line) for line in lines]
        self.written = {Path(source) for event, source in events if event == "written"}
        # How often each file was being worked on when a process died.
        self.crashes = Counter(Path(source) for event, source in events if event == "began")
        self.crashes -= Counter(Path(source) for event, source in events if event == "ended")

    def note(self, event: str, source: Path) -> None:
        if self.path:
            with Path(self.path).open("a", encoding="utf-8") as file:
                file.write(json.dumps([event, str(source)]) + "\n")

    def is_fatal(self, source: Path) -> bool:
        """After one crash, another file that was in flight may have been to blame."""
        return self.crashes[source] >= 2

    @contextlib.contextmanager
    def working_on(self, source: Path) -> Iterator[None]:
        self.note("began", source)
        try:
            yield
        finally:
            self.note("ended", source)
