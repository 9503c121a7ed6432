"""Holds the tools against the second reader: each must say of a file what the other does."""
import csv
import io
import itertools
import json
import re
import sys
from decimal import Decimal
from pathlib import Path

from harness import ROOT, run

sys.path += [str(ROOT), str(ROOT / "tests" / "corpus")]
import generate  # noqa: E402
import mutants  # noqa: E402, F401
from encoder import INDEX, SYMBOLS  # noqa: E402
from spec.reader import dump, healing, salvage, validity  # noqa: E402

CASES = generate.cases()
CORRUPT, REFUSED = 3, 4
CHECK_STATUS = {"valid": 0, "unfinished": 1, "corrupt": CORRUPT}
END_REASONS = "unknown,exit,signal,exec,stop,rotation,size cap,write error".split(",")
FRAME_KINDS = {1: "native", 2: "interpreter", 3: "python", 4: "native", 5: "cut"}
VALUE_KEYS = {
    "alloc": "age",
    "held": "age",
    "failed": "errno",
    "exec-failed": "errno",
    "gap": "lost",
    "culled": "blocks",
    "total": "blocks",
    "region": "offset",
    "running": "file_kib",
}
MAPPINGS = {"file": 1, "shared-anonymous": 2, "shared-file": 3}
CSV_NUMBERS = "pid tid size weight stream stack line".split()


def kind_names():
    """For each event, the names that events.md gives its kinds."""
    cells = [line.split(" | ") for line in (ROOT / "spec/events.md").read_text().splitlines()]
    lists = {row[0][2:]: row[1] for row in cells if len(row) == 2}
    return {
        row[1].strip("`"): dict(re.findall(r"(\d+) `(.+?)`", lists.get(row[2], row[2])))
        for row in cells
        if len(row) > 3 and re.fullmatch(r"\| \d+", row[0])
    }


KIND_NAMES = kind_names()
SKIP_REASONS = {
    name: int(number)
    for number, name in re.findall(
        r"^\| (\d+) `(.+?)` \|", (ROOT / "spec/events.md").read_text(), re.M
    )
}


def read(*paths):
    """The verdicts after healing, and all that the files then hold."""
    files = [healing.read(Path(path).read_bytes()) for path in paths]
    return [file.verdict for file in files], salvage.gather(files)


def events_of(capture):
    return [line for line in dump.dump(capture) if "event" in line]


def without_zeros(values):
    return {key: value for key, value in values.items() if value}


def nanoseconds(seconds):
    return int(Decimal(seconds) * 10**9)


def printable(text):
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def expected_event(capture, event):
    """An event of the second reader, as far as mpcat shows it."""
    name, kind = event["event"], str(event.get("kind", 0))
    shown = {key: value for key, value in event.items() if key != "frames"}
    shown["time"] = event.get("time", 0) - capture.origin
    shown["pid"] = capture.streams[event["stream"] - 1].info.number("pid")
    shown["kind"] = KIND_NAMES[name].get(kind, kind) if kind != "0" else None
    shown["text"] = printable(event.get("text", ""))
    if name in ("fork", "module", "claim"):
        shown["value"] = 0
    if name == "total":
        call = KIND_NAMES["alloc"].get(str(shown.pop("address", 0) & 0xFF))
        shown |= {"call": call, "value": (event.get("value", 0) + 0x8000) >> 16, "weight": 0}
    if name in ("alloc", "map", "unmap", "held", "held-map", "culled"):
        shown.setdefault("weight", event.get("size"))
    return without_zeros(shown)


def printed_event(line):
    name = line["event"]
    same = {key: line.get(key) for key in ("event", "pid", "stream", "stack", "size", "weight")}
    event = {**same, "time": nanoseconds(line["time"]), "thread": line["tid"]}
    event["kind"] = line.get("kind") if line.get("kind") != "0" else None
    event["address"] = int(line.get("address", "0"), 16)
    event["value"] = line.get(VALUE_KEYS.get(name), MAPPINGS.get(line.get("mapping"), 0))
    if name == "search":
        reason = SKIP_REASONS.get(line.get("reason"), line.get("reason"))
        event["value"] = reason or line.get("last") or line.get("cautious")
    if "age" in line:
        event["value"] = nanoseconds(line["age"])
    event["call"] = line.get("call")
    if "resident" in line:
        event["weight"] = line["resident"]
    if "referrer" in line:
        event["size"] = int(line["referrer"], 16)
    if "span" in line:
        event["size"] = nanoseconds(line["span"])
    if name != "module":
        event["text"] = line.get("name") or line.get("path") or line.get("message")
    return without_zeros(event)


def assert_same_stack(printed, frames):
    """Where the capture has no names for a frame, mpcat may have found some on this machine."""
    remaining = iter(printed)
    for frame in frames:
        shown = [next(remaining)]
        while shown[-1].get("inlined"):
            shown.append(next(remaining))
        assert shown[-1]["kind"] == FRAME_KINDS.get(frame.get("kind"), "unknown")
        if "module" in frame:
            place = printable(frame["module"]), hex(frame.get("address", 0))
            assert (shown[-1]["module"], shown[-1]["offset"]) == place
        if "sources" in frame:
            for one, source in zip(shown, frame["sources"], strict=True):
                for key, value in source.items():
                    assert one[key] == (value if key == "line" else printable(value))
    assert not list(remaining)


def assert_same_ends(lines, capture):
    ends = {line["stream"]: (line["pid"], line["kind"]) for line in lines if line["event"] == "end"}
    assert len(ends) == len(capture.streams)
    for number, stream in enumerate(capture.streams, 1):
        reason = stream.end.number("reason") if stream.end else None
        name = dict(enumerate(END_REASONS)).get(reason, "unknown" if stream.end else "cut")
        assert ends[number] == (stream.info.number("pid"), name)


def assert_same_rows(text, lines):
    rows = csv.DictReader(io.StringIO(text))
    for row, line in zip(rows, lines, strict=True):
        assert Decimal(row["time"]) == line["time"]
        for key in ("event", "kind", "address", "file", *CSV_NUMBERS):
            assert row[key] == str(line.get(key, "")), key
        assert row["function"] == line.get("function", row["function"])


def reading_statuses(path, verdict):
    """What mpcat may exit with. It need not decode an INDEX or SYMBOLS (format.md, section 5)."""
    if verdict.verdict != "corrupt":
        return {0 if verdict.verdict in CHECK_STATUS else REFUSED}
    if verdict.rule in ("payload.codec", "payload.syntax", "index.entries"):
        if Path(path).read_bytes()[verdict.offset + 5] in (INDEX, SYMBOLS):
            return {0, CORRUPT}
    return {CORRUPT}


def assert_mpcat_agrees(*paths, healed_to=None):
    """Compares JSON Lines with the second reader, and CSV with those. Returns the events.

    `healed_to` is for copies that heal each other, which that reader does not try: it reads those
    files in their place.
    """
    verdicts, capture = read(*healed_to or paths)
    options = ["--events=all", "--interpreter-frames", *paths]
    done = run("mpcat", "--format=jsonl", "--stacks", *options, status=None)
    status = done.returncode
    assert status in map(max, itertools.product(*map(reading_statuses, paths, verdicts)))
    if status == REFUSED:
        return []
    lines = [json.loads(line, parse_float=Decimal) for line in done.stdout.split("\n")[:-1]]
    events, stacks_seen = events_of(capture), set()
    shown = [line for line in lines if line["event"] not in ("start", "end")]
    assert list(map(printed_event, shown)) == [expected_event(capture, e) for e in events]
    for line, event in zip(shown, events):
        if (stack := (event["stream"], event.get("stack"))) not in stacks_seen:
            stacks_seen.add(stack)
            assert_same_stack(line.get("frames", []), event.get("frames", []))
    assert_same_ends(lines, capture)
    assert_same_rows(run("mpcat", "--format=csv", *options, status=status).stdout, lines)
    return events


def assert_mpcheck_agrees(path):
    file = validity.read(Path(path).read_bytes())
    done = run("mpcheck", "--json", path, status=None)
    said = json.loads(done.stdout)
    assert (said["verdict"], said["rule"], said["offset"]) == file.verdict
    assert said["complete"] == validity.is_complete(file)
    assert said["healable"] == (healing.read(Path(path).read_bytes()).verdict.rule is None)
    assert done.returncode == CHECK_STATUS.get(file.verdict.verdict, REFUSED)
    return file.verdict


def assert_holds_just(output, *inputs):
    """The output is valid for both readers, and has the inputs' events and losses."""
    assert assert_mpcheck_agrees(output).verdict == "valid"
    assert list(dump.dump(read(output)[1])) == list(dump.dump(read(*inputs)[1]))


def assert_mprepair_agrees(path):
    [verdict], capture = read(path)
    output = Path(f"repaired-{Path(path).name}")
    status = run("mprepair", path, "-o", output, status=None).returncode
    if verdict.verdict not in CHECK_STATUS:
        assert status == REFUSED and not output.exists()
    elif status == CORRUPT:
        assert not capture.streams and not output.exists()
    else:
        assert status == 0
        assert_holds_just(output, path)
