"""mpmerge --redact hides every name and changes no number."""
import json
import os
import re
import socket
import struct
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest
from agreement import CASES
from harness import program, rows, run
from scripted import FLAGS, Script, report
from specimens import batch, built, checked, encoder, garbled, records, saved, story

NAMES = {"function", "file", "module", "command", "host", "name", "thread", "notices", "capture"}
ROSTER = 131
KNOWN = {*range(1, encoder.MISSING + 1), encoder.INDEX, encoder.SYMBOLS, encoder.PARITY, ROSTER}


def redacted(*args, status=0):
    run("mpmerge", *args, "--redact", "--compress=none", "-fo", "public.bin", status=status)
    return Path("public.bin").read_bytes()


def numbers(value):
    """A report without its names. Rows that tie may be in any order."""
    if isinstance(value, dict):
        return {key: numbers(item) for key, item in value.items() if key not in NAMES}
    return sorted(map(numbers, value), key=json.dumps) if isinstance(value, list) else value


def events(name):
    return [numbers(row | {"stack": "", "time": Decimal(row["time"])}) for row in rows(name)]


def frames(name):
    lines = run("mpcat", "--format=jsonl", "--stacks", name).stdout.splitlines()
    return [frame for line in lines for frame in json.loads(line).get("frames", [])]


def words(data):
    return set(re.findall(rb"[\w/.+-]{8,}", data))


def test_a_real_run_keeps_its_numbers_and_loses_its_names():
    Path("payroll_job.py").write_text(
        "import os\n"
        "def secret_salaries(): return [bytes(70_000) for _ in range(9)]\n"
        "kept = secret_salaries()\n"
        "if os.fork(): os.wait(); os.execv('/bin/true', ['hidden-successor'])\n"
        "del kept[:4]; more = secret_salaries(); os._exit(0)\n"
    )
    python = ["/usr/bin/python3", "-I", "-S", "payroll_job.py", "--customer=swordfish"]
    run("mprun", "-q", "-o", "run.bin", "--", *python)
    run("mpmerge", *Path().glob("run*.bin"), "--compress=none", "-o", "a.bin")
    private, public = Path("a.bin").read_bytes(), redacted("a.bin")
    run("mpcheck", "--strict", "--heap", "public.bin")

    boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    notes = subprocess.check_output(["readelf", "-n", python[0]], text=True)
    secrets = [bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1]), boot_id.encode()]
    secrets += [b"secret_salaries", b"swordfish", b"hidden-successor", b"libc.so.6"]
    assert all(secret in private and secret not in public for secret in secrets)
    texts = {frame.get(key, "") for frame in frames("a.bin") for key in NAMES}
    texts = {os.fsencode(text) for text in texts | {socket.gethostname()} if len(text) > 4}
    assert len(texts) > 50 and {text for text in texts if text in public} <= {b"module"}

    assert len(report("public.bin")["processes"]) == 3
    for view in ["summary"], ["leaks"], ["peak", "--by=function"], ["allocations", "--by=module"]:
        ours, theirs = (report(*view, "--top=all", name) for name in ("public.bin", "a.bin"))
        assert numbers(ours) == numbers(theirs), view


def test_native_stacks_keep_their_shape_with_one_alias_for_each_name():
    run("mprun", "-q", "-o", "a.bin", "--", program("churn"), 2, 100)
    redacted("a.bin")
    pairs = list(zip(frames("a.bin"), frames("public.bin"), strict=True))
    assert all(numbers(old) == numbers(new) for old, new in pairs)
    for key in "function", "file", "module":
        aliases = {(old[key], new[key]) for old, new in pairs if key in old}
        assert len(aliases) == len(dict(aliases)) == len({new for _, new in aliases}) > 0
        number = r"((own|keeps|buffers|hands)-)?\d+"
    shape = rf"(\w+-)?({key}-{number}|module-{number}\+0x\w+)"
    assert all(re.fullmatch(shape, n) for _, n in aliases)


def secretive(name, secret, pid=1):
    fields = [(tag, f"{secret}-field-{tag}") for tag in (7, 8, 9, 10, 19)]
    script = Script(pid, fields=[*fields, (5, 0x123456789ABC), (99, f"{secret}-unknown-field")])
    script.alloc(0, 10, [f"{secret}-outer", f"{secret}-script.py:3"]).string(f"{secret}-unused")
    script.alloc(0, 10, [f"{secret}-outer", "xmalloc"])
    for type, kind in ("thread", 2), ("mark", 0), ("note", 0), ("exec", 0), ("region", 4):
        script.add(type, 1, kind, text=f"{secret}-{type}")
    script.add("map", 2, 17, address=4096, size=4096, value=1, text=f"{secret}-mapped")
    script.add("mark", 3, text=f"{secret}-outer")
    return script.alloc(5, 20, [f"{secret}-late"]).save(name)


@pytest.mark.parametrize("cut", [[], ["--from=1ms", "--to=9ms"], ["--pid=2"]])
def test_no_text_of_any_kind_is_left(cut):
    names = secretive("a.bin", "SECRET"), secretive("b.bin", "SECRET", pid=2)
    public = redacted(*names, *cut)
    assert b"SECRET" not in public and b"app.c" not in public and b"xmalloc" not in public
    assert encoder.uvar(0x123456789ABC) not in public
    run("mpmerge", *names, *cut, "-o", "plain.bin")
    assert numbers(report("public.bin")) == numbers(report("plain.bin"))
    summary = report("public.bin")
    assert {process["host"] for process in summary["processes"]} == {"host-1"}
    assert {mark["name"] for mark in summary["marks"]} == {"mark-1", "mark-2"}


def test_aliases_do_not_depend_on_the_names():
    listings = []
    for secret in "alpha", "something-else":
        redacted(secretive("a.bin", secret))
        listings.append(report("public.bin"))
    assert listings[0] == listings[1]
    assert "function-1" in {row["function"] for row in report("leaks", "public.bin")["rows"]}


def test_streams_get_new_ids_and_the_flag():
    def ids(data):
        return {struct.unpack_from("<Q", data, r.start + 8) for r in records(data, encoder.EVENTS)}

    once = redacted(Script(0xA1, fields=[(FLAGS, 0x1)]).alloc(0, 1, "main").save("a.bin"))
    assert ids(Path("a.bin").read_bytes()) == {(0xA1,)}
    assert len(ids(once) | ids(redacted("a.bin")) | {(0xA1,)}) == 3
    assert encoder.fields((FLAGS, 0x21)) in once


def test_gaps_cuts_and_missing_streams_are_kept():
    whole = built()
    saved("gap.bin", garbled(whole, batch(whole, 2).end - 1))
    other = built(id=0xB2, fields=[(1, 1002)])
    saved("cut.bin", other[: batch(other, 3).start + 9])
    file = encoder.File(streams=3)
    story.Stream(file, id=0xC3, rank=3).begin().end()
    file.seal()
    names = "gap.bin", "cut.bin", saved("short.bin", bytes(file.data))
    redacted(*names, status=3)
    checked("--strict", "public.bin", status=1)
    ours, theirs = report("public.bin"), report(*names, status=3)
    assert numbers(ours) == numbers(theirs) and len(ours["gaps"]) == 2
    assert {"cut", "damaged"} <= set(ours["capture"])
    assert "The events of 2 whole processes are missing." in ours["notices"]


def test_every_valid_file_of_the_corpus_keeps_its_events_and_no_word():
    for name, case in CASES.items():
        if case.rule or len(case.data) > 100_000:
            continue
        public = redacted(saved("a.bin", bytes(case.data)))
        assert not words(public) & words(case.data), name
        assert all(record.type in KNOWN for record in records(public)), name
        assert events("public.bin") == events("a.bin"), name


def test_redaction_takes_a_codec_and_a_pipe():
    plain = redacted(saved("a.bin", built()))
    flags = "--redact", "--compress=zlib", "-o", "-"
    packed = run("mpmerge", *flags, input=built(), text=False).stdout
    assert len(packed) < len(plain) and rows(saved("z.bin", packed)) == rows("public.bin")


def test_a_cut_that_has_no_room_for_its_temporary_file_says_so():
    flags = "--redact", "--to=1", "-o", "out.bin"
    environment = {**os.environ, "TMPDIR": "absent"}
    done = run("mpmerge", saved("a.bin", built()), *flags, env=environment, status=2)
    assert "set TMPDIR" in done.stderr and os.listdir() == ["a.bin"]
