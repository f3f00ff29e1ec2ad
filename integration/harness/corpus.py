"""Checks the command line program against a conformance corpus, from each kind of store.

Usage: integration/with-servers python -m harness.corpus FOLDER [--store=NAME]… [OPTIONS]

The stores are disk, nginx and s3 unless some are named; gcs and azure are there too. The other
options are those of check.py.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from harness import buckets, cargo, s3, servers
from harness.work import say

AREAS = ["core", "types", "codecs", "groups", "blobs", "v3", "sharding", "references"]
"""The areas of the corpus that must pass, unless the command names others."""

STORES = ["disk", "nginx", "s3", "gcs", "azure"]


def publish(corpus: Path, store: str, areas: list[str], stack: ExitStack) -> list[str]:
    """Puts the corpus in a store, and gives the options with which `check.py` finds it there."""
    if store == "disk":
        return []
    if store == "nginx":
        Path(os.environ["HYPERSLAB_TEST_HTTP_DIR"], "corpus").symlink_to(corpus)
        return ["--base", f"{os.environ['HYPERSLAB_TEST_HTTP_URL']}/corpus"]
    if store == "s3":
        endpoint = os.environ["HYPERSLAB_TEST_S3_ENDPOINT"]
        return ["--base", s3.upload_small_files(endpoint, corpus, "corpus")]
    if store == "azure":
        stack.enter_context(servers.azurite())
    # Each file costs a request here, so only those of the areas go. Some files name their siblings.
    cases = json.loads((corpus / "cases.json").read_text(encoding="utf-8"))
    places = {corpus / case["store"] for case in cases if case["area"] in areas}
    folders = {place if place.is_dir() else place.parent for place in places}
    files = {file for folder in folders for file in folder.rglob("*") if file.is_file()}
    url = f"{'az' if store == 'azure' else 'gs'}://hyperslab/corpus"
    buckets.upload(corpus, files, url)
    return ["--base", url]


def main(arguments: list[str]) -> int:
    """Runs the corpus's own `check.py` on every store, even after a failure."""
    if not arguments:
        sys.exit(__doc__)
    corpus = Path(arguments[0]).resolve()
    if not (corpus / "check.py").is_file():
        sys.exit(f"{corpus} is not a corpus: it has no check.py")
    options = [option for option in arguments[1:] if not option.startswith("--store=")]
    stores = [option.removeprefix("--store=") for option in arguments[1:] if option not in options]
    if not set(stores) <= set(STORES):
        sys.exit(__doc__)
    if not any(option.startswith("--area") for option in options):
        options += [f"--area={area}" for area in AREAS]
    # The cases are small, so starting the program costs more than a release build would save.
    binary = cargo.tested_programs()["hyperslab"]
    areas = [option.removeprefix("--area=") for option in options]
    failed = False
    for store in stores or STORES[:3]:
        start = time.monotonic()
        with ExitStack() as stack:
            base = publish(corpus, store, areas, stack)
            command = [sys.executable, str(corpus / "check.py"), str(binary), *base, *options]
            failed |= subprocess.run(command, check=False).returncode != 0
        say(f"that was the corpus from {store}, in {time.monotonic() - start:.0f} s")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
