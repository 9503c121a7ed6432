"""Includes and symbols keep to the layers in the table of docs/architecture.md."""
import re
import subprocess
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import product
from pathlib import Path

import pytest
from harness import BUILD, ROOT

COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.S)
TYPE_NAME = re.compile(
    r"^typedef[^;{]*\{(?:[^\n]*|.*?^)\} *(?:__attribute__\S+ )?(\w+)[^;\n]*;"
    r"|^typedef[^;{]*?\(\*?(\w+)\)\("
    r"|^typedef[^;{]*?\b(\w+)(?:\[[^;]*\])?;",
    re.S | re.M,
)


class Tree:
    """Sources are paths from the root. A use is (user, used, what), as an include or a symbol."""

    def __init__(self, root, table, object_of):
        rows = re.findall(r"^\| `([\w/]+)/` \|.*\|(.*)\|$", table, re.M)
        self.order = [Path(directory) for directory, _ in rows]
        self.faces = {}
        for directory, headers in rows:
            for public, private in re.findall(r"`<(.+?)>`|`(.+?)`", headers):
                header = Path("include", public) if public else Path(directory, private)
                self.faces[header] = Path(directory)
        tops = [
            path for name in ("lib*", "capture", "tools", "include") for path in root.glob(name)
        ]
        self.texts = {
            path.relative_to(root): COMMENT.sub("", path.read_text())
            for top in tops
            for path in sorted(top.rglob("*.[ch]"))
            if "node_modules" not in path.parts
        }
        self.includes = [
            (source, base / name, name)
            for source, text in self.texts.items()
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.M)
            for base in {source.parent, Path(), Path("include")}
            if base / name in self.texts
        ]
        self.read_symbols({str(object_of(s)): s for s in self.texts if s.suffix == ".c"})

    def read_symbols(self, sources):
        listing = subprocess.check_output(["nm", "-APg", *sources], text=True)
        self.definers, wanted = defaultdict(list), []
        for path, name, kind in re.findall(r"^(.+): ([A-Za-z]\w*) (\w)", listing, re.M):
            if kind in "Uwv":  # undefined, whether strong or weak
                wanted.append((sources[path], name))
            elif name != "main":
                self.definers[name].append(sources[path])
        # Whoever calls malloc or mmap means the C library's, though a hook has the same name.
        self.calls = [
            (user, used, name)
            for user, name in wanted
            for used in self.definers.get(name, [])
            if name.startswith("mp_") or used.parts[0] != "capture"
        ]

    def layer(self, path):
        """Each tool is a layer of its own. None if the table has no place for the file."""
        if path.parts[0] == "tools" and path.parts[1] != "common":
            return Path(*path.parts[:2])
        holders = [layer for layer in self.order if layer in path.parents]
        return self.faces.get(path) or max(holders, default=None)

    def may_use(self, user, used):
        high, low = self.layer(user), self.layer(used)
        if high == low or None in (high, low):
            return True
        if low not in self.order or low.parts[0] == "capture" != high.parts[0]:
            return False
        rank = self.order.index
        if high.parts[0] == "capture" != low.parts[0]:
            return rank(low) <= rank(Path("lib/session"))
        return high not in self.order or rank(low) < rank(high)


def say(uses):
    return [f"{user} uses {what} of {used}" for user, used, what in uses]


def files_without_a_layer(tree):
    return [str(path) for path in tree.texts if not tree.layer(path)]


def listed_headers_that_are_gone(tree):
    return [str(header) for header in tree.faces if header not in tree.texts]


def includes_of_a_higher_layer(tree):
    return say(use for use in tree.includes if not tree.may_use(*use[:2]))


def calls_to_a_higher_layer(tree):
    return say(use for use in tree.calls if not tree.may_use(*use[:2]))


def includes_of_a_private_header(tree):
    return say(
        (user, used, name)
        for user, used, name in tree.includes
        if tree.layer(user) != tree.layer(used) and used not in tree.faces
        if tree.layer(used) in tree.faces.values() and tree.layer(used) != Path("lib/base")
        if used.parts[0] != "capture"
    )


def cycles(uses, node_of):
    graph, found = defaultdict(dict), []
    for user, used, what in uses:
        if node_of(user) != node_of(used):
            graph[node_of(user)][node_of(used)] = what
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return found
        except CycleError as error:
            ring = error.args[1][::-1]
            steps = [f"{user} ({graph[user].pop(used)})" for user, used in zip(ring, ring[1:])]
            found.append(" -> ".join([*steps, str(ring[0])]))


def cycles_of_includes(tree):
    """A module is a source file with the header of its name."""
    return cycles(tree.includes, lambda path: path.with_suffix(""))


def cycles_of_calls(tree):
    return cycles(tree.calls, lambda path: path)


def cycles_of_subdirectories(tree):
    inner = {path for path in tree.texts if tree.layer(path) in path.parent.parents}
    uses = [use for use in tree.includes + tree.calls if inner.issuperset(use[:2])]
    return cycles(uses, lambda path: path.parent)


def uses_between_views_and_formats(tree):
    pairs = [set(pair) for pair in product(["views"], ["formats", "html"])]
    uses = tree.includes + tree.calls
    return say(use for use in uses if {use[0].parent.name, use[1].parent.name} in pairs)


def repeated(places):
    return [f"{name}: {' '.join(map(str, at))}" for name, at in places.items() if len(at) > 1]


def symbols_defined_twice(tree):
    return repeated(tree.definers)


def library_symbols_without_the_prefix(tree):
    return [
        f"{name}: {source}"
        for name, sources in tree.definers.items()
        for source in sources
        if source.parts[0].startswith("lib") and not name.startswith("mp_")
    ]


def types_with_two_meanings(tree):
    places = defaultdict(list)
    for source, text in tree.texts.items():
        # "typedef struct x x;" only announces the type that "struct x {" defines.
        text = re.sub(r"^typedef struct (\w+) \1;", "", text, flags=re.M)
        tags = re.findall(r"^(?:typedef )?(?:struct|union|enum) (\w+) \{", text, re.M)
        for name in {*tags, *map("".join, TYPE_NAME.findall(text))}:
            places[name].append(source)
    return repeated(places)


SMALL_TABLE = """
| `lib/base/` | | all |
| `lib/session/` | | `face.h` |
| `lib/report/` | | `<mp/report.h>` |
| `capture/record/` | | |
| `capture/hooks/` | | |
| `tools/common/` | | |
"""
SMALL_TREE = {
    "lib/base/a.c": "void mp_base(void) {}",
    "lib/session/face.h": "typedef struct mp_thing mp_thing;",
    "lib/session/inner.h": "struct mp_thing {\n    int x;\n};\ntypedef int (*mp_visit)(void);",
    "include/mp/report.h": "",
    "lib/report/a.c": '#include "lib/session/face.h"\nvoid mp_report(void) {}',
    "capture/hooks/a.c": "void mp_hook(void) {}",
    "tools/mpa/a.c": "void tool(void) {}",
}


def calling(callee, own="mp_new", attribute=""):
    return f"void {callee}(void) {attribute};\nvoid {own}(void) {{ {callee}(); }}"


# A check, and files that break its rule when they are added to the small tree.
FAULTS = [
    (files_without_a_layer, {"lib/new/a.h": ""}),
    (files_without_a_layer, {"capture/a.h": ""}),
    (files_without_a_layer, {"include/mp/new.h": ""}),
    (listed_headers_that_are_gone, {"include/mp/report.h": None}),
    (includes_of_a_higher_layer, {"lib/base/b.h": "#include <mp/report.h>"}),
    (includes_of_a_higher_layer, {"capture/hooks/b.h": "#include <mp/report.h>"}),
    (calls_to_a_higher_layer, {"capture/record/b.c": calling("mp_hook")}),
    (
        calls_to_a_higher_layer,
        {"lib/base/b.c": calling("mp_hook", "mp_b", "__attribute__((weak))")},
    ),
    (calls_to_a_higher_layer, {"tools/mpb/b.c": calling("tool")}),
    (calls_to_a_higher_layer, {"tools/mpb/b.c": calling("mp_hook")}),
    (includes_of_a_private_header, {"tools/mpa/b.h": '#include "lib/session/inner.h"'}),
    (
        cycles_of_includes,
        {"lib/base/b.c": '#include "c.h"', "lib/base/c.c": '#include "b.h"'}
        | {"lib/base/b.h": "", "lib/base/c.h": ""},
    ),
    (
        cycles_of_calls,
        {"lib/base/b.c": calling("mp_c", "mp_b"), "lib/base/c.c": calling("mp_b", "mp_c")},
    ),
    (
        cycles_of_subdirectories,
        {"lib/base/x/a.c": calling("mp_y", "mp_x"), "lib/base/y/a.c": calling("mp_base", "mp_y")}
        | {"lib/base/y/b.c": calling("mp_x")},
    ),
    (
        uses_between_views_and_formats,
        {"lib/report/views/a.c": calling("mp_f"), "lib/report/html/a.c": "void mp_f(void) {}"},
    ),
    (symbols_defined_twice, {"capture/record/b.c": "__attribute__((weak)) void mp_base(void) {}"}),
    (library_symbols_without_the_prefix, {"lib/base/b.c": "int counter = 1;"}),
    (types_with_two_meanings, {"tools/mpa/b.h": "typedef struct {\n    int y;\n} mp_thing;"}),
    (types_with_two_meanings, {"tools/mpa/b.h": "typedef enum { A, B } mp_visit;"}),
]
CHECKS = list(dict(FAULTS))


@pytest.fixture(scope="module")
def product_tree():
    def object_of(source):
        kind = "preload" if source.parts[0] == "capture" else "obj"
        return BUILD / kind / source.with_suffix(".o")

    return Tree(ROOT, (ROOT / "docs/architecture.md").read_text(), object_of)


@pytest.mark.parametrize("check", CHECKS)
def test_the_tree_has_no(check, product_tree):
    assert product_tree.includes and product_tree.calls
    found = check(product_tree)
    assert not found, "\n".join(found)


def small_tree(root, changes):
    def compiled(source):
        output = root / source.with_suffix(".o")
        subprocess.run(["cc", "-c", "-I.", source, "-o", output], cwd=root, check=True)
        return output

    for name, text in (SMALL_TREE | changes).items():
        if text is not None:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text + "\n")
    return Tree(root, SMALL_TABLE, compiled)


def test_a_sound_tree_passes_every_check(tmp_path):
    tree = small_tree(tmp_path, {"capture/hooks/b.c": calling("mp_base")})
    assert [fault for check in CHECKS for fault in check(tree)] == []


@pytest.mark.parametrize("check, changes", FAULTS)
def test_a_fault_is_found(check, changes, tmp_path):
    assert check(small_tree(tmp_path, changes))
