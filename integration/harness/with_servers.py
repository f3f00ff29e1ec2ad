"""Runs a command while the test servers are up, with variables that say where they are."""

import os
import shutil
import sys
from contextlib import nullcontext

from harness import s3, servers


def main(command: list[str]) -> int:
    """Returns the command's exit status, as a shell would report it."""
    # Azurite takes seconds to start, so only the commands that use it ask for it.
    with_azurite = command[:1] == ["--azurite"]
    if not (command := command[with_azurite:]):
        sys.exit("usage: integration/with-servers [--azurite] COMMAND…")
    if not shutil.which(command[0]):
        sys.exit(f"cannot run {command[0]}: no such program")
    with servers.run_folder() as folder:
        servers.shield(folder)
        with (
            servers.minio(folder) as endpoint,
            servers.nginx(folder) as web,
            servers.gcs_mock(),
            servers.azurite() if with_azurite else nullcontext(),
        ):
            os.environ.update(
                HYPERSLAB_TEST_S3_ENDPOINT=endpoint,
                HYPERSLAB_TEST_S3_BUCKET=s3.BUCKET,
                HYPERSLAB_TEST_S3_PUBLIC_BUCKET=s3.PUBLIC_BUCKET,
                HYPERSLAB_TEST_HTTP_URL=web.url,
                HYPERSLAB_TEST_HTTP_DIR=str(web.folder),
            )
            with servers.process(command) as child:
                status = child.wait()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
