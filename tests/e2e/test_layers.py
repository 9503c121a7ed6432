"""Dependencies point one way, as docs/architecture.md says."""
import re

import pytest
from harness import ROOT

LIBRARIES = ["libfmt", "lib/session", "lib/report", "lib/import"]
MAY_USE = {
    "libfmt": [],
    "lib/session": ["libfmt"],
    "lib/report": ["libfmt"],
    "lib/import": ["libfmt"],
    "capture": ["libfmt", "lib/session"],
    "tools/common": LIBRARIES,
    **{f"tools/{tool.name}": [*LIBRARIES, "tools/common"] for tool in ROOT.glob("tools/mp*")},
}


def includes(directory):
    """Pairs of a file and a header of the tree that it names, as paths from the root."""
    for source in sorted((ROOT / directory).rglob("*.[ch]")):
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', source.read_text(), re.M):
            for base in source.parent, ROOT, ROOT / "include":
                if (base / name).is_file():
                    yield source.relative_to(ROOT), (base / name).resolve().relative_to(ROOT)


@pytest.mark.parametrize("directory", sorted(MAY_USE))
def test_a_directory_includes_only_what_lies_below_it(directory):
    found, allowed = list(includes(directory)), [directory, *MAY_USE[directory]]
    assert found
    assert [pair for pair in found if not any(map(pair[1].is_relative_to, allowed))] == []


def test_every_library_has_a_place_in_the_order():
    assert {path.name for path in ROOT.glob("lib*")} == set(LIBRARIES)


@pytest.mark.parametrize("one, other", [("views", "formats"), ("views", "html")])
def test_views_and_formats_do_not_know_each_other(one, other):
    for user, used in (one, other), (other, one):
        found = includes(f"lib/report/{user}")
        assert [pair for pair in found if pair[1].is_relative_to(f"lib/report/{used}")] == []
