"""Completion, asked for by keystrokes in an interactive bash."""
import os
import pty
import re
import select
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, HANG_SECONDS, ROOT, run
from manual import TOOLS, help_of, long_options
from scripted import Script
from test_build import plain_build_only

FRAMEWORK = Path("/usr/share/bash-completion/bash_completion")
pytestmark = [
    plain_build_only,
    pytest.mark.skipif(not FRAMEWORK.exists(), reason="bash-completion is not installed"),
]

TAB, INSERT_ALL, SHOW_LINE = "\t", "\x1b*", "\x14"
STARTUP = f"""
PS1=
unset HISTFILE
source {FRAMEWORK}
source '{ROOT}/packaging/completion/mp.bash'
show_line() {{ printf '\\n<<%s>>\\n' "$READLINE_LINE"; READLINE_LINE=; }}
bind -x '"\\C-t": show_line'
echo '<<ready>>'
"""
FILES = ["a b.bin", "notes.txt", "run.1.bin", "run.bin", "run.bin.tail", "sub/plain"]


class Terminal:
    def __init__(self, startup):
        self.keys, side = pty.openpty()
        path = f"{BUILD}/bin:{os.environ['PATH']}"
        self.bash = subprocess.Popen(
            ["bash", "--rcfile", startup, "-i"],
            env={"PATH": path, "TERM": "dumb", "HOME": os.getcwd(), "INPUTRC": os.devnull},
            start_new_session=True,
            **dict.fromkeys(["stdin", "stdout", "stderr"], side),
        )
        os.close(side)

    def line_after(self, keys):
        os.write(self.keys, (keys + SHOW_LINE).encode())
        shown = b""
        while not (line := re.search(rb"<<(.*)>>", shown)):
            assert select.select([self.keys], [], [], HANG_SECONDS)[0], shown
            shown += os.read(self.keys, 65536)
        assert b"bash: " not in shown
        return line[1].decode()

    def offers(self, typed):
        kept = len(typed) - len(re.split("[ =]", typed)[-1])
        line = self.line_after(typed + INSERT_ALL)
        return set() if line == typed else set(shlex.split(line[kept:]))


@pytest.fixture
def terminal(tmp_path_factory):
    os.mkdir("sub")
    for name in FILES:
        Path(name).touch()
    startup = tmp_path_factory.mktemp("bash") / "startup"
    startup.write_text(STARTUP)
    opened = Terminal(startup)
    shown = b""
    while b"<<ready>>" not in shown:
        shown += os.read(opened.keys, 65536)
    yield opened
    opened.bash.kill()
    opened.bash.wait()
    os.close(opened.keys)


def test_each_tool_offers_its_options_and_knows_which_take_a_value(terminal):
    for name in TOOLS:
        offered = terminal.offers(f"{name} --")
        expected = long_options(help_of(name)) | {"--help", "--version"}
        assert {option.rstrip("=") for option in offered} == expected
        for option in offered:
            said = run(name, option.rstrip("="), status=None).stderr
            assert "unknown option" not in said and "is short for" not in said
            assert ("needs a value" in said) == option.endswith("="), (name, option)


def words_listed(text):
    return set(re.findall(r"\w+", re.sub(r"\(.*?\)|\bor\b", "", text)))


@pytest.mark.parametrize(
    "name, options",
    [
        ("mpcat", "--format"),
        ("mpmerge", "--compress"),
        ("mpreport", "--by --measure --memory --sort"),
        ("mprun", "--compress --stacks --toggle-signal"),
    ],
)
def test_the_values_offered_are_those_that_the_tool_asks_for(terminal, name, options):
    for option in options.split():
        refusal = run(name, f"{option}=?", status=None).stderr
        listed = re.search(r"(?:is not|must be|takes) (.*?)(, not| or the| \(see)", refusal)[1]
        assert terminal.offers(f"{name} {option}=") == words_listed(listed)
        assert terminal.offers(f"{name} {option} ") == words_listed(listed)


def test_every_format_view_and_event_is_offered(terminal):
    formats = re.search(r"(?s)--format=FORMAT(.*?)\n +-", help_of("mpreport"))[1]
    assert terminal.offers("mpreport --format=") == words_listed(formats)

    views = terminal.offers("mpreport ") - {*FILES, "sub"}
    table = (ROOT / "docs/reports.md").read_text().split("\n\n| View")[1].split("\n\n")[0]
    assert views == set(re.findall(r"(?m)^\| `(\w+)", table))

    events = terminal.offers("mpcat --events=")
    run("mpcat", "--events=" + ",".join(events), Script().save("script.bin"))
    header = (ROOT / "include/mp/format.h").read_text()
    types = {name.lower().replace("_", "-") for name in re.findall(r"MP_EVENT_(\w+)", header)}
    assert events == types | {"all"}


def test_files_are_offered_where_they_fit(terminal):
    assert terminal.offers("mpcheck r") == {"run.bin", "run.1.bin"}
    assert terminal.offers("mpreport r") == {"run.bin", "run.1.bin", "resident"}
    assert terminal.offers("mpreport --top 3 r") == {"run.bin", "run.1.bin", "resident"}
    assert terminal.offers("mpreport peak r") == {"run.bin", "run.1.bin"}
    assert terminal.offers("mpreport --from ") == set()
    assert terminal.offers("mpcat --sysroot=") == {"sub"}
    assert terminal.offers("mpimport r") == {"run.bin", "run.1.bin", "run.bin.tail"}


def test_tab_finishes_a_word(terminal):
    for typed, expected in {
        "mpreport lea": "mpreport leaks ",
        "mpreport --form": "mpreport --format=",
        "mpreport --format=sp": "mpreport --format=speedscope ",
        "mpreport --from=01:30 --supp\tn": "mpreport --from=01:30 --suppressions=notes.txt ",
        "mpcat --events=alloc,ma\tr": "mpcat --events=alloc,mark ",
        "mpcheck a": r"mpcheck a\ b.bin ",
        "mpcheck sub/": "mpcheck sub/plain ",
        "mpmerge run.bin -fo n": "mpmerge run.bin -fo notes.txt ",
        f"{BUILD}/bin/mpcheck --qui\tc": f"{BUILD}/bin/mpcheck --quick ",
    }.items():
        assert terminal.line_after(typed + TAB) == expected


@pytest.mark.parametrize(
    "options", ["", "-- ", "-q -o x.bin ", "--sample=1M --delay 01:30 -fo x -- "]
)
def test_mprun_completes_a_command_and_then_its_arguments(terminal, options):
    start = f"mprun {options}"
    assert terminal.line_after(f"{start}mpim{TAB}") == f"{start}mpimport "
    assert terminal.line_after(f"{start}mpcheck --js{TAB}") == f"{start}mpcheck --json "
    assert terminal.line_after(f"{start}mpcat --format=c{TAB}") == f"{start}mpcat --format=csv "
