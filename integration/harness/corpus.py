"""Checks the release binary against a conformance corpus, from disk, nginx and S3.

Usage: integration/with-servers python -m harness.corpus FOLDER [OPTIONS OF check.py]
"""

import os
import subprocess
import sys
from pathlib import Path

from harness import cargo, s3
from harness.work import say


def main(arguments: list[str]) -> int:
    """Runs the corpus's own `check.py` on every store, even after a failure."""
    if not arguments:
        sys.exit(__doc__)
    corpus = Path(arguments[0]).resolve()
    if not (corpus / "check.py").is_file():
        sys.exit(f"{corpus} is not a corpus: it has no check.py")
    # With an example, Cargo resolves the same features as for the benchmark, and builds them once.
    binary = cargo.hyperslab("--bin=hyperslab", "--example=quickstart", release=True)["hyperslab"]
    Path(os.environ["HYPERSLAB_TEST_HTTP_DIR"], "corpus").symlink_to(corpus)
    bases = {
        "disk": [],
        "nginx": ["--base", f"{os.environ['HYPERSLAB_TEST_HTTP_URL']}/corpus"],
        "S3": ["--base", s3.upload(os.environ["HYPERSLAB_TEST_S3_ENDPOINT"], corpus, "corpus")],
    }
    failed = False
    for store, base in bases.items():
        say(f"corpus from {store}")
        command = [sys.executable, str(corpus / "check.py"), str(binary), *base, *arguments[1:]]
        failed |= subprocess.run(command, check=False).returncode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
