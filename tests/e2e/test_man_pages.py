"""The manual pages are well formed, and say all that --help does."""
import re
import shutil

import pytest
from harness import BUILD, ROOT
from manual import TOOLS, help_of, long_options
from test_build import plain_build_only, shell

pytestmark = [
    plain_build_only,
    pytest.mark.skipif(not shutil.which("mandoc"), reason="mandoc is not installed"),
]
PAGES = [f"{name}.1" for name in TOOLS] + ["mp.7"]


def rendered(page):
    text = shell("mandoc", "-Tascii", "-Owidth=1000", BUILD / "man" / page).stdout
    return re.sub(".\b", "", text)


def words(text):
    return " ".join(re.sub(r"[.,:;](?=\s|$)", "", text).split())


def section(page, title):
    return re.search(rf"(?ms)^{title}\n(.*?)^\S", rendered(page))[1]


@pytest.mark.parametrize("page", PAGES)
def test_a_page_is_well_formed_and_refers_to_what_exists(page):
    shell("mandoc", "-Tlint", "-Wwarning", BUILD / "man" / page)
    text = rendered(page)
    assert {f"{name}.{number}" for name, number in re.findall(r"\b(mp\w*)\((\d)\)", text)} <= {
        *PAGES
    }
    files = re.findall(r"@docdir@/(\S+\.md)", text)
    assert files and [name for name in files if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("name", TOOLS)
def test_a_page_has_every_line_of_the_help_and_no_other_option(name):
    assert (BUILD / "man" / f"{name}.help").read_text() == help_of(name)
    page = words(rendered(f"{name}.1"))
    for line in help_of(name).splitlines():
        line = re.sub(r"^([Uu]sage|Exit status|Examples?|Views|Options):", "", line)
        assert words(line) in page
    assert long_options(page) == long_options(help_of(name))

    entry = r"(?m)^ {1,8}(?:-\w, )?(--[a-z-]+)"
    assert re.findall(entry, section(f"{name}.1", "OPTIONS")) == re.findall(entry, help_of(name))
    assert re.search(r"\d", section(f"{name}.1", "EXIT STATUS"))


def test_the_overview_lists_the_tools_and_the_variables_that_the_library_reads():
    assert sorted(re.findall(r"(mp\w+)\(1\)", section("mp.7", "DESCRIPTION"))) == TOOLS
    table = (ROOT / "lib/session/settings.c").read_text()
    settings = {
        (variable, option) for option, variable in re.findall(r'"(\S+)", "(MP_\w+)"', table)
    }
    assert settings and set(re.findall(r"(MP_\w+)=\S+\s+--(\S+)", rendered("mp.7"))) == settings
