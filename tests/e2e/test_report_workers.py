"""Reports on real forked workers."""
import sys
from pathlib import Path

import pytest
from harness import program, run, wait_until
from scripted import ranking, report

MIB = 1 << 20


@pytest.mark.parametrize("mode", ["waits", "orphans"])
def test_workers_give_the_simultaneous_peak_and_inherited_blocks_count_once(mode):
    run("mprun", "-q", "-o", "worker.bin", "--", program("peaks"), mode)
    files = sorted(Path().glob("worker*.bin"))
    wait_until(lambda: run("mpcheck", *files, status=None).returncode == 0)
    run("mpmerge", *files, "-o", "all.bin")
    peak = [("load_shared", 8 * MIB), ("burst", 4 * MIB)]
    assert len(files) == 5 and ranking("peak", *files) == ranking("peak", "all.bin") == peak
    assert ranking("leaks", "all.bin") == [("load_shared", 8 * MIB), ("forget", 4000)]

    summary = report("all.bin")
    assert sorted(row["peak_bytes"] // MIB for row in summary["processes"]) == [1, 2, 3, 4, 8]
    assert (summary["capture"], summary["notices"]) == (["complete"], [])
    time = summary["totals"]["peak_time"]
    assert ranking("live", "all.bin", f"--at={time}") == peak

    run("mpmerge", "all.bin", f"--from={time:.3f}", f"--to={time + 0.002:.3f}", "-o", "cut.bin")
    assert ranking("peak", "cut.bin") == peak
    run("mpcheck", "--heap", "all.bin", "cut.bin")


def test_a_cut_keeps_what_the_parent_holds_though_one_child_has_freed_it():
    script = """if True:
        import ctypes, os
        model = bytearray(30 << 20)
        gate, closer = os.pipe()
        if not os.fork():
            del model
            os._exit(0)
        os.wait()
        if not os.fork():
            os.close(closer)
            kept = bytearray(1000)
            os._exit(len(os.read(gate, 1)))
        ctypes.CDLL(None).mp_capture_mark(b"both")
        os.close(closer)
        os.wait()"""
    run("mprun", "-q", "-o", "c.bin", sys.executable, "-c", script)
    run("mpmerge", *Path().glob("c*.bin"), "--to=both", "-o", "part.bin")
    assert ranking("leaks", "part.bin", name="line")[0] == (3, pytest.approx(30 * MIB, rel=0.01))
