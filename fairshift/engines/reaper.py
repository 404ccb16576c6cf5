"""Waits until its owner is gone, then ends the processes that carry the owner's mark.

Flower and Ray detach their children, and a killed owner runs no clean-up of its own.
"""

import os
import shutil
import signal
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
    # The owner also names its children, because nginx writes its title over the mark.
    children = []
    for line in sys.stdin:
        with suppress(psutil.Error):
            children.append(psutil.Process(int(line)))
    while processes := marked(home):
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
    for child in children:
        with suppress(psutil.Error, OSError):
            if child.is_running():
                os.killpg(child.pid, signal.SIGKILL)
    shutil.rmtree(home, ignore_errors=True)


if __name__ == "__main__":
    reap(sys.argv[1])
