"""What the pages name exists: files, anchors, options, make targets and bootstrap's commands."""
import re

import pytest
from harness import ROOT
from manual import PAGES, TOOLS, anchors_of, blocks_of, help_of, long_options, prose_of
from test_build import make, plain_build_only

pytestmark = plain_build_only
ALL_PAGES = [*PAGES, *sorted(ROOT.glob("spec/*.md")), ROOT / "tests/corpus/README.md"]


def commands_in(page):
    """Each line of a block, and each piece of code in the prose."""
    lines = [line for block in blocks_of(page) for line in block.text.splitlines()]
    pieces = [piece.replace("\n", " ") for piece in re.findall(r"`([^`]+)`", prose_of(page))]
    return [re.sub(r"^\$ | +#.*", "", text) for text in lines + pieces]


def test_every_relative_link_leads_to_a_file_and_a_heading():
    followed, broken = 0, []
    for page in ALL_PAGES:
        for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
            name, _, fragment = link.partition("#")
            target = page.parent / name if name else page
            followed += 1
            if not target.exists() or fragment and fragment not in anchors_of(target):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert followed and not broken


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\(docs/([^)#]+)", PAGES[0].read_text()))
    assert {page.name for page in PAGES[1:]} - linked == set()


@pytest.mark.parametrize("name", TOOLS)
def test_every_option_that_is_shown_with_a_tool_is_one_of_its_own(name):
    shown = set()
    for command in (command for page in PAGES for command in commands_in(page)):
        if command.startswith(f"{name} "):
            shown |= long_options(re.split(r" -- | \| | && ", command)[0])
    assert shown - long_options(help_of(name)) - {"--help"} == set()


def test_every_make_target_that_is_shown_exists():
    database = make("--print-data-base", "--question", "no-such-target", status=2).stdout
    known = set(re.findall(r"(?m)^([\w-]+):(?!=)", database))
    shown = set()
    for command in (command for page in PAGES for command in commands_in(page)):
        for arguments in re.findall(
            r"(?:^|\s)make ([^&|]*)", re.sub(r"'.*?'|\".*?\"", "", command)
        ):
            shown |= {word for word in arguments.split() if re.fullmatch(r"[a-z][\w-]*", word)}
    assert "install" in shown and shown - known == set()


def test_every_command_of_bootstrap_that_is_shown_exists():
    known = set(re.findall(r"(?m)^[1*]:(\w+)\)", (ROOT / "scripts/bootstrap").read_text()))
    text = "".join(path.read_text() for path in [*PAGES, *ROOT.glob("mk/*.mk")])
    shown = set(re.findall(r"scripts/bootstrap (\w+)", text))
    assert shown and shown - known == set()
