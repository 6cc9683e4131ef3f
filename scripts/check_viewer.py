"""Checks that the window of flexnet-view shows the classes in the colours of its legend."""

import re
import subprocess
import time

import numpy as np
from PIL import ImageGrab


def classes_on_screen(legend: list[np.ndarray]) -> int:
    screen = np.asarray(ImageGrab.grab().convert("RGB")).astype(int)
    return sum(int((np.abs(screen - color).max(2) <= 2).sum()) > 200 for color in legend)


def main() -> None:
    command = ["flexnet-view", "input=tests/fixtures/labelled.ply", "color=truth"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        assert viewer.stdout is not None
        try:
            codes = re.findall("#([0-9a-f]{6})", viewer.stdout.readline())
            legend = [np.array(list(bytes.fromhex(code))) for code in codes]
            deadline = time.monotonic() + 90
            while classes_on_screen(legend) < 3:
                if viewer.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit("The viewer's window did not show the scan.")
                time.sleep(1)
        finally:
            viewer.kill()
    print("The viewer shows the scan's classes.")


if __name__ == "__main__":
    main()
