"""Files that are not damaged, only awkward, give the same result as clean ones."""
import fcntl
import gzip
import os
import pty
import shutil
import subprocess
import termios
from pathlib import Path

import pytest
from harness import program, rows, run, tool
from specimens import BATCH_EVENTS, BATCHES, batch, built, causes, checked, encoder, flipped
from specimens import hidden_tail, kept_blocks, killed, records, saved, story, waiting

A, B = built(), built(id=0xB2, batches=2, fields=[(1, 1002)])
WRITERS = ["mpmerge", "mprepair"]


def packed(packer, data):
    command = [*packer.split(), "-c"]
    if not shutil.which(command[0]):
        pytest.skip(f"{packer} is not installed")
    return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout


def results(*names, tools=("mpcat", "mpmerge", "mprepair"), **options):
    """What the tools make of these inputs. None may complain."""
    commands = {name: [name] + (["-o", "-"] if name in WRITERS else []) for name in tools}
    return [run(*command, *names, text=False, **options).stdout for command in commands.values()]


def together(*names):
    folded = run("mpreport", "leaks", "--format=folded", *names).stdout
    return results(*names, tools=["mpcat", "mpmerge"]), folded


@pytest.mark.parametrize("packer", ["cat", "gzip", "lz4", "zstd", "zstd --long=31", "pzstd"])
@pytest.mark.parametrize("piped", [False, True])
def test_packing_and_pipes_change_nothing(packer, piped):
    data = A if packer == "cat" else packed(packer, A)
    names, options = ([], {"input": data}) if piped else ([saved("packed", data)], {})
    assert results(*names, **options) == results(saved("a.bin", A))
    report = checked("--strict", *names, status=0, text=False, **options)
    assert report["events"] == BATCHES * BATCH_EVENTS


def test_damage_inside_a_wrapper_is_diagnosed_as_without_it():
    name = saved("a.gz", gzip.compress(flipped(A, batch(A, 1).start + 90)))
    assert causes(checked(name, status=3)) == {"flipped-bits"}


def test_a_cut_wrapper_gives_what_it_holds_and_is_never_valid():
    whole = gzip.compress(A)
    report = checked(saved("a.gz", whole[: len(whole) // 2]), status=1)
    assert report["events"] >= BATCH_EVENTS


@pytest.mark.parametrize("packer", ["xz", "bzip2"])
def test_the_advice_for_another_wrapper_works(packer):
    report = checked(saved("a b", packed(packer, A)), status=4)
    command = report["findings"][0]["advice"].split("run: ")[1]
    subprocess.run(command, shell=True, check=True)
    assert Path("unpacked.bin").read_bytes() == A


def test_an_archive_of_captures_is_named_and_not_half_read():
    subprocess.run(["tar", "cf", "all.tar", saved("a.bin", A), saved("b.bin", B)], check=True)
    assert "tar -xf all.tar" in run("mpcheck", "all.tar", status=4).stdout


@pytest.mark.parametrize("name", ["a b.bin", "café 日本.bin", "--x.bin", "*.bin", "a.bin.tail"])
def test_a_read_only_file_with_an_odd_name_is_read(name):
    os.chmod(saved(name, A), 0o400)
    assert results("--", name) == results(saved("plain", A))
    assert run("mpcheck", "--", name).stdout.startswith(f"{name}: valid")


@pytest.mark.parametrize("streams", [0, 1])
def test_a_capture_with_no_events_is_valid_everywhere(streams):
    file = encoder.File()
    if streams:
        story.Stream(file).begin().end()
    file.seal()
    assert checked("--strict", "--heap", saved("a.bin", file.data), status=0)["events"] == 0
    for writer in WRITERS:
        run(writer, "--strict", "a.bin", "-fo", "out.bin")
        run("mpcheck", "--strict", "out.bin")
        assert rows("out.bin") == []
        run("mpreport", "out.bin")


def test_a_header_alone_is_unfinished_and_opens_everywhere():
    name = saved("header.bin", A[: records(A)[0].end])
    assert checked(name, status=1)["rule"] == "file.seal"
    assert rows(name) == []
    run("mpreport", name)
    for writer in WRITERS:
        run(writer, name, "-fo", "out.bin")
        run("mpcheck", "out.bin")
    assert rows(name, saved("a.bin", A)) == rows("a.bin")


def test_a_tail_caught_by_a_glob_is_skipped():
    killed("k.bin", 10)
    saved("a.bin", A)
    saved("a.bin.tail", b"")
    assert together("a.bin", "a.bin.tail", "k.bin", "k.bin.tail") == together("a.bin", "k.bin")
    assert "skipped" in run("mpcheck", "a.bin", "k.bin.tail").stderr
    run("mpcat", "a.bin", "gone.bin.tail", status=2)
    os.remove("a.bin.tail")
    assert rows("a.bin", "a.bin.tail") == rows("a.bin")


def test_a_tail_alone_points_to_its_capture():
    killed("k.bin", 10)
    for command in ["mpcheck"], ["mpcat"], ["mprepair", "-o", "out.bin"]:
        done = run(*command, "k.bin.tail", status=4)
        assert "mprepair k.bin -o" in done.stdout + done.stderr


def test_a_file_named_twice_counts_once():
    os.link(saved("a.bin", A), "link.bin")
    assert together("a.bin", "a.bin", "link.bin") == together("a.bin")
    twice = run("mpcat", "-", "-", input=A, text=False)
    assert (twice.stdout, twice.stderr) == (run("mpcat", "a.bin", text=False).stdout, b"")


def test_an_earlier_merge_among_the_inputs_changes_nothing():
    run("mpmerge", saved("a.bin", A), saved("b.bin", B), "-o", "all.bin")
    assert together("all.bin", "a.bin", "b.bin") == together("a.bin", "b.bin")


def test_a_repaired_early_copy_among_the_inputs_changes_nothing():
    run("mprun", "-o", "final.bin", "--", program("churn"), 1, 100_000)
    final = Path("final.bin").read_bytes()
    run("mprepair", saved("early.bin", final[: len(final) // 2]), "-o", "fixed.bin")
    for names in ["fixed.bin", "final.bin"], ["final.bin", "fixed.bin"]:
        assert results(*names, tools=["mpmerge"]) == results("final.bin", tools=["mpmerge"])


def test_concatenated_captures_are_read_whole():
    saved("both.bin", A + B)
    assert together("both.bin") == together(saved("a.bin", A), saved("b.bin", B))
    assert checked("--strict", "both.bin", status=0)["streams"] == 2


def test_a_capture_after_a_cut_one_is_still_read():
    cut = A[: batch(A, 2).start + 90]
    assert rows(saved("both", cut + B), status=3) == rows(saved("a.bin", cut), saved("b.bin", B))


def test_a_foreign_tail_is_not_applied():
    killed("a.bin", 10)
    killed("b.bin", 500)
    os.replace("b.bin.tail", "a.bin.tail")
    said = run("mprepair", "a.bin", "-o", "fixed.bin").stdout
    assert "another capture" in said and kept_blocks("fixed.bin") == kept_blocks("a.bin")
    assert "a.bin.tail" not in run("mpcat", "a.bin").stderr


def test_a_stale_tail_is_not_applied():
    with waiting("a.bin", 500):
        shutil.copy(hidden_tail("a.bin"), "old")
    os.rename("old", "a.bin.tail")
    assert causes(checked("--strict", "a.bin", status=0)) == {"tail"}
    assert "stale" in run("mprepair", "--strict", "a.bin", "-o", "fixed.bin").stdout
    assert rows("fixed.bin") == rows("a.bin") and kept_blocks("fixed.bin") == 500


@pytest.mark.parametrize("command", [["mpcheck"], *([name, "-o", "out"] for name in WRITERS)])
def test_a_terminal_is_never_waited_on_for_a_capture(command):
    keyboard, terminal = pty.openpty()
    assert "name a capture" in run(*command, stdin=terminal, status=2).stderr
    os.close(keyboard), os.close(terminal)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_capture_is_never_written_to_a_terminal(writer):
    screen, terminal = pty.openpty()
    command = [tool(writer), saved("a.bin", A), "-o", "-"]
    done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "terminal" in done.stderr
    os.close(screen), os.close(terminal)


def test_slow_work_shows_progress_on_a_terminal_and_erases_it():
    def take_terminal():
        fcntl.ioctl(2, termios.TIOCSCTTY, 0)

    screen, terminal = pty.openpty()
    streams = dict(input=A + bytes(32 << 20), stdout=subprocess.DEVNULL, stderr=terminal)
    options = dict(start_new_session=True, preexec_fn=take_terminal, **streams)
    variables = dict(os.environ, LD_PRELOAD=program("libhasty_clock.so"))
    subprocess.run([tool("mpcheck")], env=variables, **options)
    os.write(terminal, b"over")
    shown = b""
    while not shown.endswith(b"over"):
        shown += os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert shown.startswith(b"\rreading standard input: ") and shown.endswith(b"\r\x1b[Kover")
