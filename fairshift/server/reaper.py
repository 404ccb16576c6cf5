"""Waits until its owner is gone, then ends the processes that carry the owner's mark.

Flower and Ray detach their children, and a killed owner runs no clean-up of its own.
"""

import shutil
import sys
from contextlib import suppress

import psutil

MARK = "FAIRSHIFT_PRIVATE_HOME"


def marked(home: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK) == home:
                found |= {process, *process.children(recursive=True)}
    return found


def reap(home: str) -> None:
    sys.stdin.read()
    while processes := marked(home):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    reap(sys.argv[1])
