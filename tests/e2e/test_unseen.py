"""Memory that no hook sees gets the line that filled it, and every output counts it alike."""
import csv
import io
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import LIBRARY, program, rows, run, tool, wait_until
from hosts import CAPTURE, captures, dialogue, execute, needs_root, recorded
from pythons import PROGRAMS, SYSTEM, each_python
from scripted import report
from tables import first_table, place_of, planted_line

MIB, NOBODY = 1 << 20, 65534
SOURCE = PROGRAMS / "planted" / "mappings.py"


def about(mebibytes, share=0.15):
    return pytest.approx(mebibytes * MIB, rel=share)


def record(*command, way="mprun", around=(), **settings):
    done = execute([*around, *recorded(way, command, **settings)])
    assert done.returncode == 0, done.stderr


def assert_both_lines(*arguments):
    found = [(Path(row.place).name, row.bytes) for row in first_table(*arguments)[:2]]
    assert found == [(place_of(SOURCE), about(192)), (place_of(SOURCE, "second"), about(64, 0.3))]


def peak_rows(*arguments):
    return report("peak", "--memory=all", *arguments)["rows"]


@each_python
def test_python_lines_get_what_they_filled(python):
    record(python, SOURCE, "private")
    assert_both_lines(CAPTURE)


REBORN = """
import mmap
def fill(mapping):
    for at in range(0, len(mapping), 4096):
        mapping[at] = sum(range(200)) % 256
first, second = (mmap.mmap(-1, size << 20, mmap.MAP_PRIVATE) for size in (96, 48))
model = compile("fill(mapping)", "model.py", "exec")
code = model.replace(co_filename="first.py")
address = id(code)
exec(code, {"fill": fill, "mapping": first})
del code
spares = []
while not spares or id(spares[-1]) != address and len(spares) < 1000:
    spares.append(model.replace(co_filename="second.py"))
assert id(spares[-1]) == address
exec(spares[-1], {"fill": fill, "mapping": second})
"""


def test_code_that_takes_the_address_of_dead_code_has_its_own_name():
    record(SYSTEM, "-c", REBORN)
    stacks = run("mpreport", "peak", "--memory=all", "--format=folded", CAPTURE).stdout.splitlines()
    for name, size in [("first.py", 96), ("second.py", 48)]:
        assert sum(int(line.split()[-1]) for line in stacks if name in line) == about(size, 0.3)


@pytest.mark.parametrize("kind", ["file", "shared"])
def test_files_and_shared_memory_say_what_they_are(kind):
    record(SYSTEM, SOURCE, kind)
    assert_both_lines(CAPTURE)
    in_tmpfs = subprocess.check_output(["stat", "-fc%T", "."]) == b"tmpfs\n"
    first = peak_rows(CAPTURE)[0]
    assert first["found_by"] == "rss"
    assert first["kind"] == kind or in_tmpfs


@needs_root
def test_no_privilege_is_needed():
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        for part, name in ((tool("mprun"), "bin"), (LIBRARY, "lib")):
            os.mkdir(f"{directory}/{name}")
            shutil.copy(part, f"{directory}/{name}")
        script = shutil.copy(SOURCE, directory)
        command = [f"{directory}/bin/mprun", "-qo", CAPTURE, SYSTEM, script, "private"]
        subprocess.run(command, cwd=directory, user=NOBODY, check=True)
        assert_both_lines(f"{directory}/{CAPTURE}")


def test_a_seccomp_filter_on_mprun_loses_no_python_line():
    record(SYSTEM, SOURCE, "private", around=[program("sandboxed")])
    assert_both_lines(CAPTURE)


def test_what_workers_share_counts_once():
    record(SYSTEM, SOURCE, "shared", "fork")
    assert len(captures()) == 4
    assert_both_lines(*captures())
    assert report(*captures())["totals"]["unseen_peak_bytes"] == about(256, 0.02)
    causes = {row["cause"]: row["bytes"] for row in report("resident", *captures())["causes"]}
    assert causes["shared"] == about(256, 0.02)
    assert "Diverges" not in run("mpreport", *captures()).stdout


def test_a_killed_process_keeps_its_lines():
    with dialogue(recorded("mprun", [SYSTEM, SOURCE, "private", "kill"])) as talk:
        talk.reach("filled")
        wait_until(lambda: report(CAPTURE)["totals"]["unseen_peak_bytes"] > 250 * MIB)
        os.kill(int(rows("--events=start", CAPTURE)[0]["pid"]), 9)
        talk.finish()
    assert_both_lines(CAPTURE)


def test_the_closing_line_of_a_killed_process_has_what_it_held():
    script = """if True:
        import ctypes, mmap, os
        held = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
        held.write(bytes(64 << 20))
        ctypes.CDLL(None).mp_capture_mark(b"filled")
        os.kill(os.getpid(), 9)"""
    said = run("mprun", "-o", CAPTURE, SYSTEM, "-c", script, status=-9).stderr
    assert re.search(r"still live .* blocks?, also left 6\d\.\d MiB that no hook saw,", said)


def test_without_mprun_the_mapping_gets_the_blame_and_says_so():
    record(SYSTEM, SOURCE, "private", way="preload")
    first = peak_rows(CAPTURE)[0]
    assert (first["line"], first["found_by"]) == (planted_line(SOURCE, "mapper"), "mapping")
    assert first["bytes"] == about(256, 0.02)
    assert "may not be the one that filled it" in " ".join(run("mpreport", CAPTURE).stdout.split())


def sampled_threads(mprun):
    """The keeper maps a ring for each."""
    return Path(f"/proc/{mprun.pid}/maps").read_text().count("perf_event")


@pytest.mark.parametrize("pages", [[], ["huge"]], ids=["small pages", "huge pages"])
def test_native_functions_get_what_they_touched(pages):
    if execute([program("touchers"), "perf"]).returncode:
        pytest.skip("perf cannot run here")
    with dialogue(recorded("mprun", [program("touchers"), *pages])) as talk:
        for threads in 1, 2:
            talk.reach("ready")
            wait_until(lambda: sampled_threads(talk.process) == threads)
            talk.resume()
        talk.finish()
    stacks = [
        ([frame["function"] for frame in row["stack"]], row["bytes"])
        for row in peak_rows("--by=stack", CAPTURE)
    ]
    assert first_table(CAPTURE)[0][:2] == (about(256), "fill")
    for caller, size in ("load_rows", 192), ("load_index", 64):
        assert sum(bytes for stack, bytes in stacks if caller in stack) == about(size, 0.3)


def test_without_perf_a_native_mapping_gets_the_blame():
    record(program("touchers"), around=[program("sandboxed")])
    first = peak_rows(CAPTURE)[0]
    assert (first["function"], first["found_by"]) == ("reserve", "mapping")
    assert first["bytes"] == about(256, 0.02)


@pytest.mark.parametrize("release", ["madvise", "munmap", "decommit"])
def test_a_peak_that_ends_in_many_small_releases_is_scanned(release):
    record(program("touchers"), "peak", release)
    assert report("resident", CAPTURE)["totals"]["rss"] == about(204, 0.1)
    assert report(CAPTURE)["totals"]["unseen_peak_bytes"] == about(200, 0.1)


def test_a_mapping_that_a_block_replaces_makes_no_false_peak():
    script = """if True:
        import mmap
        with mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE) as arena:
            for at in range(0, len(arena), 4096):
                arena[at] = 1
        block = b"x" * (110 << 20)"""
    record(SYSTEM, "-c", script)
    totals = report("peak", "--memory=all", CAPTURE)["totals"]
    assert totals["peak_bytes"] == about(112, 0.03) and totals["peak_unseen_bytes"] < MIB


def test_an_untouched_block_is_not_the_answer():
    script = "reserved = bytes(2 << 30)\nused = b'x' * (90 << 20)"
    said = run("mprun", "-o", CAPTURE, SYSTEM, "-c", script).stderr
    assert re.search(r"peak heap 2\.1 GiB \(but RSS only \d+\.\d MiB\)", said)
    assert first_table(CAPTURE)[0] == (about(90, 0.01), "<module>", "<string>:2")
    assert report(CAPTURE)["peak"][0]["line"] == 1


@pytest.mark.parametrize("reserved, touched", [(100, 0), (100, 60), (400, 0)])
@pytest.mark.parametrize("order", ["reserve(); use()", "use(); reserve()"])
def test_nor_is_one_that_was_not_live_when_rss_peaked(reserved, touched, order):
    script = f"""if True:
        from ctypes import memset; from time import sleep
        def reserve(): memset(b := bytes({reserved} << 20), 1, {touched} << 20), sleep(0.2)
        def use(): return b"x" * (90 << 20)
        {order}"""
    record(SYSTEM, "-c", script)
    assert first_table(CAPTURE)[0] == (about(90, 0.03), "use", "<string>:4")
    assert "in other blocks than the peak's" in " ".join(run("mpreport", CAPTURE).stdout.split())
    assert report(CAPTURE)["peak"][0]["line"] == 3


@pytest.mark.parametrize(
    "used, lead", [(24, "The rest of peak RSS:"), (18, "Not all of that was in RAM at peak RSS,")]
)
def test_code_is_called_the_rest_of_rss_only_if_that_adds_up(used, lead):
    script = f"import ctypes; block = bytes(24 << 20); ctypes.memset(block, 1, {used} << 20)"
    record(SYSTEM, "-c", script)
    assert lead in " ".join(run("mpreport", CAPTURE).stdout.split())


def test_peak_rss_is_not_explained_by_the_blocks_of_another_time():
    script = """if True:
        import ctypes, time
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        blocks = [ctypes.memset(libc.malloc(1 << 16), 1, 1 << 16) for _ in range(1600)]
        libc.mp_capture_mark(b"first")
        for block in set(blocks) - set(blocks[::5]):
            libc.free(ctypes.c_void_p(block))
        time.sleep(0.2)  # longer than a reading of RSS may trail its cause
        later = b"x" * (40 << 20)"""
    record(SYSTEM, "-c", script)
    assert first_table(CAPTURE)[0] == (about(100, 0.03), "<listcomp>", "<string>:5")
    said = " ".join(run("mpreport", CAPTURE).stdout.split())
    found = re.search(
        r"another time, .* with (\S+) MiB of live memory.* (\S+) MiB of the alloc", said
    )
    assert [float(size) * MIB for size in found.groups()] == [about(62, 0.05), about(80, 0.1)]


def test_the_summary_of_forked_workers_leads_with_what_was_in_ram():
    script = """if True:
        import ctypes, os
        model = b"x" * (100 << 20)
        gate, closer = os.pipe()
        done, teller = os.pipe()
        for _ in range(4):
            if not os.fork():
                os.close(closer)
                own = b"y" * (10 << 20)
                ctypes.CDLL(None).mp_capture_mark(b"filled")
                os._exit(os.write(teller, b"!") + len(os.read(gate, 1)))
            os.read(done, 1)
        os.close(closer)
        for _ in range(4):
            os.wait()"""
    record(SYSTEM, "-c", script)
    totals = report(*captures())["totals"]
    assert totals["in_ram_bytes"] == about(153, 0.08) and totals["program_rss"] == about(580, 0.08)
    said = " ".join(run("mpreport", *captures()).stdout.split())
    assert said.startswith("In RAM about 1") and "MiB of shared pages counted again" in said


def test_nor_is_one_that_is_half_touched():
    script = """if True:
        import ctypes
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        ctypes.memset(libc.malloc(150 << 20), 1, 75 << 20)
        used = b"x" * (90 << 20)"""
    record(SYSTEM, "-c", script)
    found = [(row.place, row.bytes) for row in first_table(CAPTURE)[:2]]
    assert found == [("<string>:6", about(90, 0.03)), ("<string>:5", about(75, 0.03))]


@pytest.mark.parametrize("children", [2, 3])
def test_what_children_copy_by_writing_is_the_answer(children):
    script = f"""if True:
        import ctypes, os
        decoy = b"x" * (60 << 20)
        data = bytearray(b"y") * (40 << 20)
        gate, closer = os.pipe()
        done, teller = os.pipe()
        for _ in range({children}):
            if not os.fork():
                os.close(closer)
                data[::4096] = bytes(len(data) // 4096)
                ctypes.CDLL(None).mp_capture_mark(b"copied")
                os._exit(os.write(teller, b"!") + len(os.read(gate, 1)))
            os.read(done, 1)
        os.close(closer)
        for _ in range({children}):
            os.wait()"""
    record(SYSTEM, "-c", script)
    assert first_table(*captures())[0] == (about(40 + 40 * children), "<module>", "<string>:4")
    assert "children copied" in " ".join(run("mpreport", *captures()).stdout.split())


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    path = tmp_path_factory.mktemp("filled") / CAPTURE
    return path, run("mprun", "-o", path, SYSTEM, SOURCE, "private").stderr


def test_the_closing_line_counts_it(filled):
    (unseen,) = re.findall(r"peak 2[56]\d\.\d MiB \(([\d.]+) MiB that no hook saw\)", filled[1])
    assert float(unseen) == pytest.approx(256, abs=0.9)
    (left,) = re.findall(r"also left ([\d.]+) MiB that no hook saw", filled[1])
    assert float(left) * MIB == about(256, 0.03)


@pytest.mark.parametrize("output", [[], ["--format=json"], ["--memory=heap"]], ids=str)
def test_a_budget_for_leaks_does_not_pass_over_it(filled, output):
    said = run("mpreport", "leaks", "--max-leaked=200M", *output, filled[0], status=1).stderr
    assert re.search(r"cannot be judged: .* the 25\d\.\d MiB in RAM that no hook saw", said)
    run("mpreport", "leaks", "--max-leaked=270M", *output, filled[0])
    run("mpreport", "leaks", "--max-leaked=1M", "--allow-partial", *output, filled[0])
    Path("known.txt").write_text("leak:mappings.py\n")
    run("mpreport", "leaks", "--max-leaked=1M", "--suppressions=known.txt", *output, filled[0])


@pytest.mark.parametrize("view", ["peak", "resident", "allocations", "tree"])
def test_exports_count_it(filled, view):
    lines = run("mpreport", view, "--format=folded", filled[0]).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines if "load_rows" in line) == about(192)


def test_so_do_the_other_views(filled):
    record(SYSTEM, "-c", "pass")
    line = planted_line(SOURCE)
    first = report("diff", "--memory=all", CAPTURE, filled[0])["rows"][0]
    assert (first["line"], first["change"]) == (line, about(192))
    first = report("leaks", "--memory=all", filled[0])["unseen_left"][0]
    assert (first["line"], first["bytes"]) == (line, about(192))
    steps = report("timeline", "--memory=all", filled[0])["rows"]
    assert max(step["peak_bytes"] for step in steps) == about(258, 0.03)


def test_a_cut_keeps_its_lines_and_takes_no_freed_pages_for_it():
    script = """if True:
        import ctypes, mmap
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        blocks = [ctypes.memset(libc.malloc(1 << 16), 1, 1 << 16) for _ in range(800)]
        for block in blocks[:-1]:
            libc.free(ctypes.c_void_p(block))
        arena = mmap.mmap(-1, 64 << 20, mmap.MAP_PRIVATE)
        for at in range(0, len(arena), 4096): arena[at] = sum(range(1000)) % 2
        libc.mp_capture_mark(b"filled")"""
    record(SYSTEM, "-c", script)
    run("mpmerge", CAPTURE, "--from=filled", "-o", "cut.bin")
    whole, cut = (
        {row["line"]: row["bytes"] for row in peak_rows(*arguments) if row["kind"] == "unseen"}
        for arguments in ([CAPTURE, "--from=filled"], ["cut.bin"])
    )
    assert cut == pytest.approx(whole, abs=MIB) and sum(cut.values()) == about(64)
    assert report("allocations", "--memory=all", "cut.bin")["totals"]["allocated_bytes"] < 5 * MIB


def test_a_cut_has_no_peak_from_before_it():
    script = """if True:
        import ctypes, mmap
        arena = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)
        for at in range(0, len(arena), 4096): arena[at] = 1
        arena.madvise(mmap.MADV_DONTNEED)
        ctypes.CDLL(None).mp_capture_mark(b"emptied")
        kept = b"x" * (20 << 20)"""
    record(SYSTEM, "-c", script)
    run("mpmerge", CAPTURE, "--from=emptied", "-o", "cut.bin")
    totals = report("--memory=all", "cut.bin")["totals"]
    assert totals["peak_bytes"] == about(22) and totals["program_rss"] == about(31, 0.25)


def test_a_range_has_its_own_brief_peak_and_nothing_from_before():
    record(program("phases"))

    def totals(*options):
        return report("--memory=all", *options, *captures())["totals"]

    for first, last in ("mapped", "allocated"), ("allocated", "forked"):
        found = totals(f"--from={first}", f"--to={last}")
        assert [found["peak_bytes"], found["program_rss"]] == [about(111, 0.04)] * 2
        assert found["unseen_left_bytes"] < MIB
    assert totals("--from=forked")["program_rss"] == about(251, 0.04)


def test_growth_finds_a_mapping_that_keeps_filling():
    script = """if True:
        import mmap
        arena = mmap.mmap(-1, 100 << 20, mmap.MAP_PRIVATE)
        for at in range(0, len(arena), 4096):
            arena[at] = sum(range(3000)) % 2"""
    record(SYSTEM, "-c", script)
    first = report("growth", "--memory=all", CAPTURE)["rows"][0]
    assert first["kind"] == "unseen" and first["line"] in (4, 5)
    assert first["change"] > 60 * MIB


def test_old_keys_of_json_still_mean_the_heap(filled):
    result = report(filled[0])
    assert result["memory"] == "heap" and result["totals"]["peak_bytes"] < 8 * MIB
    assert result["totals"]["unseen_peak_bytes"] == about(256, 0.02)
    assert result["all"].items() <= report("--memory=all", filled[0]).items()
    assert result["all"]["peak"][0]["line"] == planted_line(SOURCE)


def test_csv_says_what_it_leaves_out(filled):
    done = run("mpreport", "peak", "--format=csv", filled[0])
    assert "--memory=all" in done.stderr
    assert sum(int(row["bytes"]) for row in csv.DictReader(io.StringIO(done.stdout))) < 8 * MIB


def test_an_excerpt_and_a_redacted_copy_keep_it(filled):
    run("mpmerge", "--redact", "-o", "redacted.bin", filled[0])
    run("mpmerge", "--from=1ms", "-o", "excerpt.bin", filled[0])
    for copy in "redacted.bin", "excerpt.bin":
        first = peak_rows(copy)[0]
        assert (first["line"], first["bytes"]) == (planted_line(SOURCE), about(192))
