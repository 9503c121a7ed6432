"""Virtual environments, and what pip must have put in them."""
import re
from pathlib import Path

from manual import TOOLS
from pythons import SYSTEM
from test_build import shell

GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so\.\d")
USER = """
import sys, zlib
import mp_profiler

assert mp_profiler.__file__.startswith(sys.prefix)
with mp_profiler.track("block.bin", stacks="python"):
    data = bytearray(7 << 20)
    mp_profiler.mark("full")
(block,) = mp_profiler.open("block.bin").blocks(min_size="1M").rows()
assert (block["line"], block["size"] >> 20) == (7, 7)
"""


def new_environment(prefix, python=SYSTEM, *options):
    shell(python, "-m", "venv", *options, prefix)
    return prefix / "bin" / "python"


def pip(python, *arguments, **variables):
    """With no network."""
    settings = dict(PIP_NO_INDEX="1", PIP_NO_CACHE_DIR="1", PIP_DISABLE_PIP_VERSION_CHECK="1")
    shell(python, "-m", "pip", *arguments, **settings, **variables)


def assert_stands_alone(prefix):
    """Whatever is not glibc comes from the wheel, under a name that no other copy has."""
    bundled = set()
    for binary in [*(prefix / "bin" / name for name in TOOLS), *(prefix / "lib/mp").iterdir()]:
        for name, place in re.findall(r"(\S+) => (\S+)", shell("ldd", binary).stdout):
            if not GLIBC.fullmatch(name):
                assert Path(place).resolve().parent == prefix / "lib/mp", (binary, name)
                bundled.add(re.fullmatch(r"(\w+)-[0-9a-f]{8}\.so.*", name)[1])
    assert {"libdw", "libelf", "libisal", "liblz4", "libzstd", "libz"} <= bundled


def assert_package_works(prefix):
    Path("user.py").write_text(USER)
    shell(prefix / "bin/python", "user.py", PYTHONPATH="", MP_BUILD="")
    report = shell(prefix / "bin/mpreport", "live", "--at=full", "block.bin").stdout
    assert re.search(r"7\.0 MiB .*user\.py:7\n", report), report
    assert list(prefix.glob("lib/*/site-packages/mp_profiler/py.typed"))
