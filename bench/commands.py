"""The workloads, and how mp and each peer are run on them."""
import json
import os
from pathlib import Path
from typing import Any

from measure import Command, output_of

WORKLOADS = Path(__file__).resolve().parent / "workloads"
BUILD = Path(os.environ.get("MP_BUILD", WORKLOADS.parents[1] / "build"))
PROGRAMS = BUILD / "programs"
MEMRAY_PYTHON = Path(os.environ.get("MEMRAY_PYTHON", BUILD / "environments/memray-1.19/bin/python"))

SQLITE = Command(["sqlite3", ":memory:"], WORKLOADS / "rows.sql")
PYWORK_SCRIPT: list[object] = [WORKLOADS / "pywork.py", 100]
PYWORK = Command([MEMRAY_PYTHON, *PYWORK_SCRIPT])
TORCH_PYTHON = BUILD / "environments/torch/bin/python"
IMPORT_TORCH = Command([TORCH_PYTHON, "-c", "import torch"])
BIG_HEAP = Command([PROGRAMS / "big_heap"])
CLANG_TIDY = Command(
    ["clang-tidy", "-config={}", "-checks=bugprone-*,modernize-*", WORKLOADS / "small.cpp", "--"]
)


def compiling(source: str = "templates.cpp") -> Command:
    """The compiler proper, as one process."""
    output_of("g++", "-E", WORKLOADS / source, "-o", f"{source}.ii")
    compiler = output_of("g++", "-print-prog-name=cc1plus").strip()
    return Command([compiler, "-quiet", "-fpreprocessed", f"{source}.ii", "-o", os.devnull])


def churn(threads: int, pairs_each: int) -> Command:
    return Command([PROGRAMS / "churn", threads, pairs_each])


def mp(tool: str, *words: object, leaves: str = "") -> Command:
    return Command([BUILD / "bin" / tool, *words], leaves=leaves)


def under(prefix: list[object], work: Command, leaves: str) -> Command:
    return Command([*prefix, *work.words], work.stdin, leaves=leaves)


def under_mprun(work: Command, *options: str) -> Command:
    return under([BUILD / "bin/mprun", "-o", "mp.bin", *options], work, "mp*.bin")


def under_heaptrack(work: Command) -> Command:
    return under(["heaptrack", "-o", "peer"], work, "peer*")


def memray(*words: object, leaves: str = "") -> Command:
    return Command([MEMRAY_PYTHON, "-m", "memray", *words], leaves=leaves)


def under_memray(work: Command, *options: str) -> Command:
    python, *script = work.words
    words = [python, "-m", "memray", "run", "-q", "-o", "peer.bin", *options, *script]
    return Command(words, leaves="peer*")


def has_memray() -> bool:
    if not MEMRAY_PYTHON.exists():
        print("\nSkipped memray: set MEMRAY_PYTHON to an interpreter that has it.")
    return MEMRAY_PYTHON.exists()


def has_torch() -> bool:
    if not TORCH_PYTHON.exists():
        print("\nSkipped torch: scripts/bootstrap bench installs it, with micromamba.")
    return TORCH_PYTHON.exists()


def peer_capture() -> Path:
    return next(Path().glob("peer*"))


def capture_facts() -> Any:
    return json.loads(output_of(*mp("mpcheck", "--quick", "--json", "mp.bin").words))
