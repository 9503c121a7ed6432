"""What go tool pprof reads of an export's period, mappings and addresses."""
import re
import shutil
import subprocess
import sys
from collections import namedtuple

import pytest
from harness import HANG_SECONDS, ROOT, program, run

pytestmark = pytest.mark.skipif(not shutil.which("go"), reason="go is not installed")

Mapping = namedtuple("Mapping", "start limit offset path build_id")


def output_of(*command):
    return subprocess.check_output(command, text=True, timeout=HANG_SECONDS)


def exported(*arguments):
    """The raw listing, and its mappings by id."""
    run("mpreport", *arguments, "--format=pprof", "-fo", "out.pb.gz")
    raw = output_of("go", "tool", "pprof", "-raw", "out.pb.gz")
    rows = re.findall(r"^(\d+): 0x(\w+)/0x(\w+)/0x(\w+) (\S+) (\w*) ", raw, re.M)
    return raw, {int(row[0]): Mapping(*(int(n, 16) for n in row[1:4]), *row[4:]) for row in rows}


def build_id(path):
    return re.search(r"Build ID: (\w+)", output_of("readelf", "-n", path))[1]


def test_the_program_comes_first_and_every_address_lies_in_its_mapping():
    run("mprun", "-q", "-o", "a.bin", "env", program("errands"))
    raw, mappings = exported("allocations", "a.bin")
    assert "PeriodType: space bytes\nPeriod: 1\n" in raw
    assert mappings[1].path == program("errands") and len(mappings) >= 3
    assert all(mapping.build_id == build_id(mapping.path) for mapping in mappings.values())
    locations = re.findall(r"^ +\d+: 0x(\w+) M=(\d+) (\S+)", raw, re.M)
    assert len(locations) > 10
    for address, id, _ in locations:
        assert 0 < mappings[int(id)].start <= int(address, 16) < mappings[int(id)].limit

    (address, *_) = (address for address, _, name in locations if name == "shop::overlap")
    in_file = hex(int(address, 16) - mappings[1].start + mappings[1].offset)
    assert "shop::overlap" in output_of("addr2line", "-Cfe", program("errands"), in_file)


def test_pprof_finds_the_instructions():
    source = ROOT / "tests" / "programs" / "symbols" / "shop.c"
    # The copy of pprof in Go 1.19 does not relocate addresses.
    output_of("cc", "-O2", "-g", "-fno-builtin", "-no-pie", source, "-o", "shop")
    run("mprun", "-q", "-o", "a.bin", "./shop")
    exported("allocations", "a.bin")
    listing = output_of("go", "tool", "pprof", "-disasm=main", "out.pb.gz")
    assert re.search(r"^ +\S+ +[\d.]+\w*B +[0-9a-f]+: ", listing, re.M)


def test_python_comes_first_although_its_own_frames_are_hidden():
    script = "kept = bytearray(1 << 24)"
    run("mprun", "-q", "--sample=64K", "-o", "a.bin", sys.executable, "-S", "-c", script)
    raw, mappings = exported("peak", "a.bin")
    assert "Period: 65536\n" in raw
    assert mappings[1].build_id == build_id(sys.executable) and mappings[1].limit


def test_a_path_that_held_two_builds_has_no_build_id():
    for name, source in ("a.bin", "errands"), ("b.bin", "peaks"):
        run("mprun", "-q", "-o", name, shutil.copy(program(source), "./app"))
    _, mappings = exported("diff", "a.bin", "b.bin")
    assert mappings[1].path.endswith("/app") and not mappings[1].build_id
