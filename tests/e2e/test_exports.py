"""mpreport's exports, opened by the programs that they are for."""
import gzip
import json
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from harness import BUILD, ROOT, run
from scripted import Script, report

SCHEMA = BUILD / "speedscope/node_modules/speedscope/dist/release/file-format-schema.json"
SVG = "{http://www.w3.org/2000/svg}"

# Each name, and how it reads once it is safe.
NAMES = {
    "</script><b>&amp;]]>": "</script><b>&amp;]]>",
    "=cmd()": "=cmd()",
    "\"double\", 'single'": "\"double\", 'single'",
    "semi;colon": "semi;colon",
    "lambda#1 %s": "lambda#1 %s",
    "new\nline": "new\\nline",
    "\x1b[31mred": "\\x1b[31mred",
    "bad\udcff": "bad\\xff",
    "長い名前" * 30: "長い名前" * 30,
}


def consumer(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert all("Deep recursion" in line for line in done.stderr.splitlines()), done.stderr
    return done.stdout


def export(format, *args):
    run("mpreport", *args, f"--format={format}", "-fo", "out")
    return "out"


def leaves(nodes):
    """What each path of a tree holds itself. A node is a depth from 1, a name and a total."""
    stacks, names, rests = Counter(), [], []
    for depth, name, total in [*nodes, (1, "", 0)]:
        while len(names) >= depth:
            if rest := rests.pop():
                stacks[tuple(names)] += rest
            names.pop()
        rests[-1:] = [rest - total for rest in rests[-1:]] + [total]
        names.append(name)
    return stacks


# Each reader gives a heading, and a Counter of stacks from the root to the leaf.


def read_svg(*args):
    image = ElementTree.parse(export("svg", *args)).getroot()
    nodes, depths = [], {}
    for box in image.iter(f"{SVG}g"):
        name, amount = box.find(f"{SVG}title").text.split("\n")[:2]
        value = int(re.findall(r"([\d,]+) (?:B|blocks?)\b", amount)[-1].replace(",", ""))
        y = int(box.find(f"{SVG}rect").get("y"))
        nodes.append((depths.setdefault(y, len(depths)), name, value))
    return image.find(f"{SVG}title").text, leaves(nodes[1:])


def pprof(*args):
    return consumer("go", "tool", "pprof", *args)


def read_pprof(*args):
    name, stacks = export("pprof", *args), Counter()
    index = ["-sample_index=after_space"] if args[0] in ("diff", "growth") else []
    heading, *traces = re.split(r"-+\+-+\n", pprof("-traces", "-unit=B", *index, name))
    for trace in filter(None, traces):
        value, frames = re.fullmatch(r" *(\d+)B?(.*)\n", trace, re.S).groups()
        stacks[tuple(frame.strip() for frame in frames.split("\n"))[::-1]] += int(value)
    return heading, +stacks


def read_speedscope(*args):
    if not SCHEMA.exists():
        pytest.skip("speedscope's schema is not installed; make check does that with npm")
    file = json.loads(Path(export("speedscope", *args)).read_text("utf-8"))
    jsonschema.validate(file, json.loads(SCHEMA.read_text()))
    profile, stacks = file["profiles"][file["activeProfileIndex"]], Counter()
    for sample, weight in zip(profile["samples"], profile["weights"], strict=True):
        stacks[tuple(file["shared"]["frames"][frame]["name"] for frame in sample)] += weight
    assert profile["endValue"] == stacks.total()
    return profile["name"], stacks


def read_massif(*args):
    text = consumer("ms_print", "--threshold=0", export("massif", *args))
    nodes = []
    for indent, size, name in re.findall(r"^([ |]*)->[\d.]+% \(([\d,]+)B\) (.*)", text, re.M):
        name = re.sub(r"^0x\w+: | \(app\.c:\d+\)$", "", name).replace("\\x23", "#")
        nodes.append((len(indent) // 2 + 1, name, int(size.replace(",", ""))))
    return text, Counter({path[::-1]: size for path, size in leaves(nodes).items()})


STACK_READERS = [read_svg, read_pprof, read_speedscope]
READERS = [*STACK_READERS, read_massif]


@pytest.fixture
def shop():
    script = Script(fields=[(10, "shop#1\n")]).alloc(0, 3000, "main:1 load:2", until=50)
    script.alloc(1, 700, "main:3 parse", until=1).alloc(2, 500, "", thread=101)
    for time in range(3, 100, 4):
        script.alloc(time, 100, "main:4 serve cache")
    return script.alloc(40, 5000, "main:4 serve", until=42).save("shop.bin", end=100)


@pytest.mark.parametrize("read", STACK_READERS)
def test_every_view_of_stacks_has_the_total_of_its_json(shop, read):
    for view, key in [
        ("summary", "peak_bytes"),
        ("peak --by=thread", "peak_bytes"),
        ("leaks", "leaked_bytes"),
        ("live --at=20ms", "live_bytes"),
        ("allocations", "allocated_bytes"),
        ("allocations --sort=count", "allocated_blocks"),
        ("temporary", "temporary_bytes"),
        ("tree --measure=leaked --inverted", "leaked_bytes"),
        ("diff --at=10ms --at=60ms", "after_bytes"),
    ]:
        heading, stacks = read(*view.split(), shop)
        assert stacks.total() == report(*view.split(), shop)["totals"][key] > 0, view
        assert "(capture: complete)" in heading
    (row,) = report("growth", shop)["rows"]
    assert read("growth", shop)[1] == {("main", "serve", "cache"): row["after"]}


@pytest.mark.parametrize("read", READERS)
def test_stacks_keep_their_order_and_their_bytes(shop, read):
    assert read("peak", shop)[1] == {
        ("main", "load"): 3000,
        ("main", "serve"): 5000,
        ("main", "serve", "cache"): 1000,
        ("[no stack]",): 500,
    }


@pytest.mark.parametrize("read", READERS)
def test_names_stay_text(read):
    script = Script()
    for name in NAMES:
        script.alloc(0, 1000, ["main", name])
        script.add("note", 0, text=name + "\uffff")
    stacks = read("peak", script.save("odd.bin"))[1]
    assert stacks == {("main", shown): 1000 for shown in NAMES.values()}


def test_sqlite_imports_csv_with_its_names_and_total():
    script = Script()
    for name in NAMES:
        script.alloc(0, 1000, ["main", name])
    name = export("csv", "leaks", script.save("odd.bin"))
    text = consumer("sqlite3", "-json", ":memory:", f".import --csv {name} t", "select * from t")
    found = {row["function"].replace("\\x3d", "="): int(row["bytes"]) for row in json.loads(text)}
    assert found == dict.fromkeys(NAMES.values(), 1000)
    assert sum(found.values()) == report("leaks", "odd.bin")["totals"]["leaked_bytes"]


@pytest.mark.parametrize("read", READERS)
def test_a_stack_ten_thousand_deep_works(read):
    frames = tuple(f"f{depth % 7}" for depth in range(10_000))
    stacks = read("peak", Script().alloc(0, 64, frames).save("deep.bin"))[1]
    if read is read_massif:
        frames = ("[further callers are left out]", *frames[-200:])
    assert stacks == {frames: 64}


def test_massif_says_which_bytes_lose_their_outer_callers():
    fits = tuple(f"f{depth}" for depth in range(200))
    script = Script().alloc(0, 64, fits)
    assert run("mpreport", script.save("a.bin"), "--format=massif").stderr == ""
    name = script.alloc(0, 32, ("main", *fits)).save("b.bin")
    assert "so 32 B is shown without" in run("mpreport", name, "--format=massif").stderr
    assert read_massif(name)[1] == {fits: 64, ("[further callers are left out]", *fits): 32}


@pytest.mark.parametrize("read", READERS)
def test_an_unfinished_capture_says_so_and_an_empty_one_opens(read):
    heading, stacks = read("peak", Script().alloc(0, 8, "main").save("cut.bin", reason=None))
    assert "(capture: cut" in heading and stacks == {("main",): 8}
    assert read("peak", Script().save("empty.bin"))[1] == {}


def test_an_inverted_graph_starts_from_the_sites(shop):
    assert read_svg("tree", "--inverted", shop)[1][("cache", "serve", "main")] == 1000
    assert read_svg("tree", "--inverted", "--skip=cache", shop)[1][("serve", "main")] == 6000


def test_a_graph_of_a_change_has_room_for_what_is_gone(shop):
    image = ElementTree.parse(export("svg", "diff", shop, "--at=10ms", "--at=60ms"))
    boxes = {box[0].text.split("\n")[0]: box[1].attrib for box in image.iter(f"{SVG}g")}
    assert float(boxes["load"]["width"]) == pytest.approx(2 * float(boxes["cache"]["width"]), 0.01)
    gone, grown = (bytes.fromhex(boxes[name]["fill"][1:]) for name in ("load", "cache"))
    assert gone[2] > gone[0] and grown[0] > grown[2]


def test_pprof_shows_a_change_with_its_sign(shop):
    name = export("pprof", "diff", shop, "--at=10ms", "--at=60ms")
    flat = re.findall(r"^ *(-?\d+)B .* (\w+)$", pprof("-top", "-unit=B", name), re.M)
    assert flat == [("-3000", "load"), ("1300", "cache")]


def test_pprof_gets_lines_and_inlined_frames():
    source = ROOT / "tests" / "programs" / "symbols" / "shop.c"
    consumer("cc", "-O2", "-g", "-fno-builtin", source, "-o", "shop")
    run("mprun", "-q", "-o", "a.bin", "--", "./shop")
    name = export("pprof", "allocations", "a.bin", "--function=reserve")
    assert gzip.decompress(Path(name).read_bytes())
    text = pprof("-traces", "-lines", name)
    assert "File: shop" in text and "Type: alloc_space" in text
    stack = report("allocations", "a.bin", "--function=reserve")["rows"][0]["stack"]
    assert f"reserve {source}:{stack[0]['line']} (inline)\n" in text
    assert f"main {source}:{stack[3]['line']}\n" in text


def snapshots(text):
    rows = re.findall(r"^ *\d+ +([\d,]+) +([\d,]+) +[\d,]+ +0 +0$", text, re.M)
    return [tuple(int(number.replace(",", "")) for number in row) for row in rows]


def test_massif_has_snapshots_over_time_and_one_peak(shop):
    for view in "summary", "peak", "tree":
        text, stacks = read_massif(view, shop)
        series = snapshots(text)
        assert [time for time, _ in series] == list(range(101)) and "[40 (peak)]" in text
        assert series[40][1] == stacks.total() == report(shop)["totals"]["peak_bytes"]
        assert series[60] == (60, 2000)
    text, stacks = read_massif("timeline", shop, "--interval=25ms")
    assert snapshots(text)[:3] == [(0, 4100), (40, 9500), (50, 4700)]
    assert stacks.total() == 9500
    text, stacks = read_massif("live", shop, "--at=60ms")
    assert snapshots(text) == [(60, 2000)] and stacks.total() == 2000


def test_what_is_too_light_to_show_still_counts():
    script = Script().alloc(0, 10**6, "main big").alloc(0, 5, "main a").alloc(0, 7, "main b")
    name = script.save("a.bin")
    assert read_svg("peak", name)[1] == {("main", "big"): 10**6, ("main",): 12}
    light = ("in 2 places, all below massif's threshold (0.10%)",)
    assert read_massif("peak", name)[1] == {("main", "big"): 10**6, light: 12}


@pytest.mark.parametrize(
    "request_, words",
    [
        ("timeline --format=svg", "try allocations"),
        ("timeline --format=pprof", "try allocations"),
        ("timeline --format=speedscope", "try allocations"),
        ("leaks --format=massif", "what is live"),
        ("tree --measure=allocated --format=massif", "what is live"),
        ("diff --at=1ms --at=2ms --format=massif", "what is live"),
        ("peak --sort=count --format=massif", "only bytes"),
        ("peak --follow --format=svg", "--follow"),
    ],
)
def test_a_request_without_meaning_is_refused(shop, request_, words):
    done = run("mpreport", *request_.split(), shop, status=2)
    assert words in done.stderr and not done.stdout
