"""Checks the command line program against a conformance corpus, from disk, nginx and S3.

Usage: integration/with-servers python -m harness.corpus FOLDER [OPTIONS OF check.py]
"""

import os
import subprocess
import sys
import time
from pathlib import Path

from harness import cargo, s3
from harness.work import say

AREAS = ["core", "types", "codecs", "groups", "blobs", "v3", "sharding", "references"]
"""The areas of the corpus that must pass, unless the command names others."""


def main(arguments: list[str]) -> int:
    """Runs the corpus's own `check.py` on every store, even after a failure."""
    if not arguments:
        sys.exit(__doc__)
    corpus = Path(arguments[0]).resolve()
    if not (corpus / "check.py").is_file():
        sys.exit(f"{corpus} is not a corpus: it has no check.py")
    options = arguments[1:]
    if not any(option.startswith("--area") for option in options):
        options += [f"--area={area}" for area in AREAS]
    # The cases are small, so starting the program costs more than a release build would save.
    binary = cargo.tested_programs()["hyperslab"]
    Path(os.environ["HYPERSLAB_TEST_HTTP_DIR"], "corpus").symlink_to(corpus)
    uploaded = s3.upload_small_files(os.environ["HYPERSLAB_TEST_S3_ENDPOINT"], corpus, "corpus")
    bases = {
        "disk": [],
        "nginx": ["--base", f"{os.environ['HYPERSLAB_TEST_HTTP_URL']}/corpus"],
        "S3": ["--base", uploaded],
    }
    failed = False
    for store, base in bases.items():
        start = time.monotonic()
        command = [sys.executable, str(corpus / "check.py"), str(binary), *base, *options]
        failed |= subprocess.run(command, check=False).returncode != 0
        say(f"that was the corpus from {store}, in {time.monotonic() - start:.0f} s")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
