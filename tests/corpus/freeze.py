#!/usr/bin/python3
"""Adds to frozen/ each file listed here that it lacks, and its dump. It changes none that is there.

Give it the prefix of an installation. Captures hold paths and the host's name, so the programs run
in that prefix, on a host that is called "example".
"""
import lzma
import shutil
import subprocess
import sys
from pathlib import Path

import foreign
import generate

HERE = Path(__file__).resolve().parent
FROZEN = HERE / "frozen"
CASES = [
    "good-cut",
    "good-definitions-every-frame-kind",
    "good-events-every-kind",
    "good-gap-events-of-every-cause",
    "good-missing-streams",
    "good-parity-masked",
    "good-parity-stale",
    "good-parity-two-groups",
    "good-private-values",
    "good-roster-and-notes",
    "good-scans-of-two-scanners",
    "good-streams-every-field",
    "good-streams-every-flag",
    "good-streams-interleaved",
]
SCRIPT = """\
import ctypes


def grow():
    return bytearray(5000)


library = ctypes.CDLL(None)
start, stop = library.mp_capture_start, library.mp_capture_stop
start()
kept = grow()
stop()
"""
RUN = "mprun -q --no-resident -o out.bin"
JOIN = "cat out.bin out.*.bin > all && mv all out.bin"

# Each leaves out.bin.
RECIPES = {
    "mprun-calls": f"SLURM_PROCID=2 {RUN} --compress=none --tick=1us ./subject calls",
    "mprun-culled": f"{RUN} --min-lifetime=50ms ./subject phases",
    "mprun-python": f"{RUN} --paused --python-objects /usr/bin/python3 -S script.py",
    "mprun-resident": "mprun -q -o out.bin ./subject touch",
    "mprun-rotated": f"{RUN} --rotate=100ms ./subject phases && {JOIN}",
    "mprun-sampled": f"{RUN} --sample=64K ./subject sample",
    "mprun-streamed": "mprun -q --no-resident --output-fd=3 ./subject family 3>&1 | cat > out.bin",
    "mprun-windows": f"{RUN} --paused ./subject windows && {JOIN}",
    "mprepair-folded": "LD_PRELOAD=$PWD/lib/mp/libmpcapture.so MP_OUTPUT=out.0.bin MP_NO_RESIDENT=1"
    " ./subject die; mprepair -q out.0.bin -o out.bin",
    "mpmerge-excerpt": f"{RUN} ./subject phases && mv out.bin out.0.bin"
    " && mpmerge out.0.bin --from=later -o out.bin",
    "mpmerge-redacted": f"{RUN} ./subject family && cat out*.bin > all"
    " && mpmerge all --redact --compress=zlib -fo out.bin",
    "mpmerge-zstd-parity": f"mpmerge {FROZEN}/mprun-calls.bin --compress=zstd -o out.bin",
    "mpimport-heaptrack": "mpimport heaptrack-3 -o out.bin",
    "mpimport-memray": "mpimport memray-12-native -o out.bin",
}

PRELOAD = "LD_PRELOAD=$PWD/lib/mp/libmpcapture.so MP_OUTPUT=out.bin"

# Each leaves out.bin and out.bin.tail, which in release 0.1.0 is the tail itself.
TAILS = {
    "alone": f"{PRELOAD} ./subject die-later",
    "culled": f"{PRELOAD} MP_MIN_LIFETIME=10s ./subject die-later",
    "with-mprun": "mprun -q -o out.bin ./subject die-later with-parent",
}


def prepare(prefix):
    shutil.copy(HERE / "subject.c", prefix)
    (prefix / "script.py").write_text(SCRIPT)
    for name, content in foreign.files().items():
        (prefix / name).write_bytes(content)
    compiling = "cc -D_GNU_SOURCE -Iinclude -O0 -g -fno-builtin -pthread subject.c -o subject"
    subprocess.run(compiling.split(), cwd=prefix, check=True)


def record(prefix, recipe):
    script = f"hostname example && rm -f out*.bin out.bin.tail && {recipe}"
    environment = {"PATH": f"{prefix}/bin:/usr/bin:/bin"}
    subprocess.run(["unshare", "-Uru", "sh", "-c", script], cwd=prefix, env=environment, check=True)
    return (prefix / "out.bin").read_bytes()


def main():
    if len(sys.argv) != 2:
        sys.exit("usage: freeze.py PREFIX")
    prefix, cases = Path(sys.argv[1]).resolve(), generate.cases()
    prepare(prefix)
    for name in [*CASES, *RECIPES]:
        path = FROZEN / f"{name}.bin"
        if not path.exists():
            path.write_bytes(cases[name].data if name in cases else record(prefix, RECIPES[name]))
            dumping = [sys.executable, "-B", "-m", "spec.reader", "dump", path]
            dumped = subprocess.check_output(dumping, cwd=HERE.parents[1])
            path.with_suffix(".jsonl").write_bytes(dumped)
    for name, recipe in TAILS.items():
        path = FROZEN / "tails" / f"{name}.bin"
        if not path.exists():
            path.write_bytes(record(prefix, f"{recipe}; sleep 1"))
            tail = (prefix / "out.bin.tail").read_bytes()
            Path(f"{path}.tail.xz").write_bytes(lzma.compress(tail))


if __name__ == "__main__":
    main()
