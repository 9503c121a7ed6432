"""Runs what `make check-cross` built for another processor."""
import os
import subprocess
from pathlib import Path

from harness import HANG_SECONDS

FOREIGN = Path(os.environ["MP_CROSS_BUILD"])
EMULATOR = os.environ["MP_EMULATOR"].split()


def execute(*command, **options):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, timeout=HANG_SECONDS, **options
    )
    return done.returncode, done.stdout, done.stderr
