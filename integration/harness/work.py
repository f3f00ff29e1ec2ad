"""The work folder, which holds everything that is installed or generated."""

import fcntl
import os
import sys
from collections.abc import Callable
from pathlib import Path

INTEGRATION = Path(__file__).resolve().parents[1]
ROOT = INTEGRATION.parent
WORK = Path(os.environ.get("HYPERSLAB_WORK") or INTEGRATION / ".work").resolve()


def say(message: str) -> None:
    """Reports progress without mixing it into a command's output."""
    print(message, file=sys.stderr, flush=True)


def provide(name: str, recipe: str, make: Callable[[Path], object]) -> Path:
    """Returns the path `name` in the work folder, calling `make` unless `recipe` has made it.

    Processes take turns, and the stamp is written last, so an interrupted `make` is run again.
    """
    path = WORK / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f"{path.name}.stamp").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != recipe or not path.exists():
            say(f"preparing {path}")
            stamp.truncate(0)
            make(path)
            stamp.write(recipe)
    return path
