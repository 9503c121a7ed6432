"""Builds the programs in tests/programs/allocators/, each in the many ways that tests ask for."""
import os
import subprocess

from harness import HANG_SECONDS, ROOT, rows, run

PLUGIN = ("-shared", "-fPIC")


def build(source, *flags, compiler=None, name=None):
    """Builds in the current directory, and returns the result's path."""
    output = os.path.abspath(name or source.replace(".", "_"))
    command = [compiler or ("c++" if source.endswith(".cc") else "cc"), "-D_GNU_SOURCE", "-O1"]
    command += ["-fno-builtin", ROOT / "tests/programs/allocators" / source, "-Wl,--no-as-needed"]
    subprocess.run([*command, *flags, "-o", output], check=True)
    return output


def preloading(library):
    return {**os.environ, "LD_PRELOAD": library} if library else None


def profile(*command, options=(), env=None):
    """Records run.bin, checks that the program did as it does alone, and returns mprun's words."""
    alone = subprocess.run(command, capture_output=True, text=True, env=env, timeout=HANG_SECONDS)
    assert (alone.returncode, alone.stderr) == (0, "")
    watched = run("mprun", "-qfo", "run.bin", *options, "--", *command, env=env)
    assert watched.stdout == alone.stdout
    assert all(line.startswith("mprun: ") for line in watched.stderr.splitlines())
    return watched.stderr


def lives(least=100001, path="run.bin"):
    """Each large block as (allocating kind, size, freeing kind), in order of birth."""
    blocks, live = [], {}
    for row in rows(path):
        if row["event"] == "alloc" and int(row["size"]) >= least:
            assert row["address"] not in live, "counted twice"
            live[row["address"]] = [row["kind"], int(row["size"]), None]
            blocks.append(live[row["address"]])
        elif row["event"] == "free" and row["address"] in live:
            live.pop(row["address"])[2] = row["kind"]
    return [tuple(block) for block in blocks]
