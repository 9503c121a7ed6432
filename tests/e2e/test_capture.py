"""What the preload library records, and that a kill loses none of it."""
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import ROOT, program, rows, run, state_of, tool, wait_until
from puppets import Puppet, captures, events, folded, preload_environment, sizes, verdict

both_ways = pytest.mark.parametrize("keeper", [True, False], ids=["mprun", "preload"])


def count_with_awk(name, condition):
    script = '$1=="alloc"%s{n++; b+=$7} END{printf "%%d %%.0f\\n", n, b}' % condition
    pipeline = f"'{tool('mpcat')}' --format=csv {name} | awk -F, '{script}'"
    return subprocess.run(pipeline, shell=True, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("threads", [1, 2, 48])
def test_the_capture_agrees_with_what_churn_counted(threads):
    counted = run("mprun", "-o", "c.bin", program("churn"), threads, 300_000 // threads).stdout
    assert count_with_awk("c.bin", '&&$13=="churn_leaf"') == counted
    run("mpcheck", "--heap", "--strict", "c.bin")
    assert os.listdir() == ["c.bin"]


def test_sqlite_goes_through_every_tool():
    script = (ROOT / "bench/workloads/rows.sql").read_text().replace("400000", "10000")
    command = ["sqlite3", ":memory:"]
    plain = subprocess.run(command, input=script, capture_output=True, text=True)
    profiled = run("mprun", "-o", "worker.bin", "--", *command, input=script)
    assert profiled.stdout == plain.stdout
    run("mpcheck", "--heap", "--strict", "worker.bin")
    run("mprepair", "--strict", "worker.bin", "-o", "fixed.bin")
    run("mpmerge", "worker.bin", "fixed.bin", "-o", "all.bin")
    count = int(count_with_awk("all.bin", "").split()[0])
    assert count > 100_000 and f"{count:,} allocations" in profiled.stderr
    report = run("mpreport", "all.bin").stdout
    assert f"{count:,} blocks" in report and "sqlite3VdbeExec" in report


def assert_relay_makes_sense(count):
    run("mpcheck", "--heap", "--strict", "c.bin")
    assert "relay" not in folded("leaks", "c.bin")
    assert folded("leaks", "--memory=anonymous", "c.bin") == {}
    assert count_with_awk("c.bin", '&&$13=="relay"').split()[0] == count.strip()


def test_blocks_passed_among_threads_are_never_live_twice():
    assert_relay_makes_sense(run("mprun", "-o", "c.bin", program("relay"), 16, 30_000).stdout)


def test_the_order_is_exact_where_the_cycle_counter_is_not_trusted():
    source = "/sys/devices/system/clocksource/clocksource0/current_clocksource"
    Path("source").write_text("hpet\n")
    hidden = ["unshare", "-m", "sh", "-c", f'mount --bind source {source} && exec "$@"', "sh"]
    if subprocess.run([*hidden, "true"], capture_output=True).returncode:
        pytest.skip("cannot mount here")
    command = [tool("mprun"), "-qo", "c.bin", program("relay"), "16", "15000"]
    assert_relay_makes_sense(subprocess.check_output([*hidden, *command], text=True))


@both_ways
def test_each_call_is_recorded_once_under_its_own_name(keeper):
    if keeper:
        run("mprun", "-o", "c.bin", program("every_call"))
    else:
        subprocess.run([program("every_call")], env=preload_environment(), check=True)
    run("mpcheck", "--heap", "--strict", "c.bin")
    everything = events("c.bin")
    calls = [e for e in everything if e["event"] in ("alloc", "free", "map", "unmap", "failed")]
    first = next(i for i, e in enumerate(calls) if e.get("size") == 101)
    unit, huge = 1 << 16, 2**63 - 1
    expected = f"""alloc malloc 101, free realloc, alloc realloc 102, free reallocarray,
        alloc reallocarray 103000, failed realloc {huge}, failed reallocarray {2**64 - 1},
        free realloc, alloc calloc 104, free free_sized, alloc posix_memalign 105, free free,
        failed posix_memalign 106, alloc aligned_alloc 128, free free_aligned_sized,
        alloc memalign 107, free free, alloc valloc 108, free free, alloc pvalloc 109, free free,
        failed malloc {huge}, map mmap {8 * unit}, unmap munmap {unit}, failed mremap {16 * unit},
        unmap mremap {2 * unit}, map mremap {16 * unit}, map mmap 100, failed mmap 200"""
    expected = [call.strip() for call in expected.split(",")]
    found = [f"{e['event']} {e['kind']} {e.get('size', '')}".strip() for e in calls[first:]]
    assert found[: len(expected)] == expected
    assert folded("leaks", "--memory=anonymous", "c.bin") == {"use_mappings": 21 * unit}
    assert calls[first + len(expected) - 2]["path"] == os.path.realpath(program("every_call"))

    tid = next(e["tid"] for e in calls if e.get("size") == 110)
    names = [e["name"] for e in everything if e["event"] == "thread" and e["tid"] == tid]
    assert tid != calls[first]["tid"] and names == ["every_call", "by prctl", "by pthread"]
    modules = [e for e in everything if e["event"] == "module" and "libresolv" in e["path"]]
    assert [e["kind"] for e in modules] == ["load", "unload"]


@both_ways
def test_rss_is_recorded_over_time(keeper):
    puppet = Puppet(keeper)
    puppet("leak 10000 4000")
    wait_until(lambda: puppet("leak 1 8") or max(rss_readings(), default=0) > 40e6)
    puppet("leak 10000 4000")
    puppet.end()
    readings = rss_readings()
    assert any(40e6 < reading < 60e6 for reading in readings) and readings[-1] > 80e6


def test_rss_is_still_read_once_the_main_thread_has_ended():
    puppet = Puppet()
    puppet.send("retire")
    wait_until(lambda: state_of(puppet.pid) == "Z")
    puppet("leak 10000 4000")
    wait_until(lambda: max(rss_readings(), default=0) > 40e6)
    puppet.end()


def rss_readings():
    return [e["size"] for e in events("c.bin", kinds="gauge") if e["kind"] == "rss"]


@pytest.mark.parametrize("count", [1, 100, 100_000])
@pytest.mark.parametrize("also", ["nobody", "mprun", "no keeper"])
def test_a_kill_gives_back_every_allocation(count, also):
    puppet = Puppet(keeper=also != "no keeper")
    if also == "mprun":
        puppet.process.send_signal(signal.SIGSTOP)
    puppet(f"leak {count} 77")
    os.kill(puppet.pid, signal.SIGKILL)
    if also == "mprun":
        puppet.process.kill()
    puppet.end(-signal.SIGKILL)
    name = "c.bin"
    if also == "nobody":
        assert os.listdir() == [name]
    else:
        wait_until(lambda: "mprepair" in run("mpcheck", name, status=1).stdout)
        name = "fixed.bin"
        run("mprepair", "--strict", "c.bin", "-o", name)
    run("mpcheck", "--heap", "--strict", name)
    assert sizes(name) == [77] * count


@pytest.mark.parametrize("round", range(6))
def test_a_kill_in_full_flow_leaves_a_history_that_makes_sense(round):
    command = [tool("mprun"), "-o", "c.bin", program("relay"), "4", "1000000000"]
    with subprocess.Popen(command, start_new_session=True) as both:
        wait_until(
            lambda: os.path.exists("c.bin") and os.path.getsize("c.bin") > 50_000 << round % 4
        )
        os.killpg(both.pid, signal.SIGKILL)
    wait_until(
        lambda: run("mprepair", "--strict", "c.bin", "-fo", "r.bin", status=None).returncode == 0
    )
    run("mpcheck", "--heap", "--strict", "r.bin")


def test_copies_taken_mid_write_repair_to_a_prefix():
    puppet = Puppet(arguments=["-q"])
    os.mkdir("copies")
    for number in range(200):
        puppet.send(f"churn {35_000 if number == 190 else 20} 500")
        shutil.copy("c.bin", f"copies/{number}")
        puppet.process.stdout.readline()
        if number % 50 == 0:
            copied = os.path.getsize(f"copies/{number}")
            wait_until(lambda: puppet("churn 20 500") or os.path.getsize("c.bin") > copied)
    puppet.end()
    names = [f"copies/{number}" for number in range(200)]
    assert "corrupt" not in run("mpcheck", *names, status=1).stdout
    final = Path("c.bin").read_bytes()
    # A read can end anywhere in an append, but seldom does: so cut some copies too.
    contents = {Path(name).read_bytes() for name in names}
    assert len(contents) > 3 and all(final.startswith(content) for content in contents)
    contents |= {content[:-37] for content in contents}
    dump = ["mpcat", "--format=jsonl", "--events=alloc,free"]
    whole = run(*dump, "c.bin").stdout
    lengths = set()
    for content in contents:
        Path("copy").write_bytes(content)
        assert verdict("copy")["verdict"] == "unfinished"
        run("mprepair", "copy", "-fo", "repaired")
        run("mpcheck", "repaired")
        part = run(*dump, "repaired").stdout
        assert whole.startswith(part)
        lengths.add(len(part))
    assert len(lengths) > 3


@both_ways
def test_children_are_followed_across_fork_and_exec(keeper):
    puppet = Puppet(keeper)
    child = puppet("leak 2 100", "fork")
    puppet("free 1", "leak 1 200", "exec", "leak 1 300", "exit 3", "leak 1 400")
    puppet.end()
    assert sorted(os.listdir()) == sorted(["c.bin", f"c.{child}.bin"])
    run("mpcheck", "--heap", "--strict", *captures())
    found = [(int(r["pid"]), r["stream"], r["size"]) for r in rows("--function=leak", *captures())]
    parent = puppet.pid
    # Within one tick, processes are in no true order.
    assert sorted(found, key=lambda row: row[1]) == [(parent, "1", "100")] * 2 + [
        (parent, "1", "400"),
        (child, "2", "200"),
        (child, "3", "300"),
    ]
    ends = [(e["kind"], e.get("code")) for e in events(*captures(), kinds="end")]
    assert sorted(ends, key=str) == [("exec", None), ("exit", 0), ("exit", 3)]


def test_a_killed_worker_is_finished_with_its_signal():
    puppet = Puppet()
    child = puppet("fork")
    puppet("leak 5 99")
    os.kill(child, signal.SIGKILL)
    assert puppet.process.stdout.readline() == "0\n"
    wait_until(lambda: verdict(f"c.{child}.bin")["verdict"] == "valid")
    puppet.end()
    assert sizes(f"c.{child}.bin") == [99] * 5
    end = events(f"c.{child}.bin", kinds="end")[0]
    # Before Linux 6.15 the status is gone once the parent has reaped the child.
    assert (end["kind"], end.get("code", 0)) in (("signal", 9), ("unknown", 0))


def test_times_follow_the_clock_to_the_tick():
    puppet = Puppet(tick="1us")
    puppet("leak 1 8", "sleep 30", "leak 1 8")
    puppet.end()
    first, second = (float(row["time"]) for row in rows("--function=leak", "c.bin"))
    assert second - first >= 0.030 and round(first * 1e6) % 1000 + round(second * 1e6) % 1000


def test_variables_alone_never_replace_a_file_and_say_what_is_wrong():
    Path("c.bin").write_text("precious")
    puppet = Puppet(keeper=False)
    puppet("leak 1 8")
    assert puppet.end() == "" and Path("c.bin").read_text() == "precious"
    assert sizes(f"c.{puppet.pid}.bin") == [8]
    assert "MP_SAMPLE must be a size" in Puppet(keeper=False, sample="lots").end()
    assert "No such file or directory" in Puppet(keeper=False, output="nowhere/c.bin").end()
