"""Reads the Markdown pages, the manual pages and the tools' --help."""
import functools
import re
from dataclasses import dataclass

from harness import BUILD, ROOT, run

TOOLS = sorted(path.name for path in ROOT.glob("tools/mp*"))
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

FENCED = r"^```(?P<language>\w*)\n(?P<fenced>(?:.*\n)*?)```\n"
INDENTED = r"(?<=\n\n)(?P<indented>(?: {4}.*\n|\n(?= {4}))+)"
HEADING = r"^#+ (?P<heading>.*)\n"
PART = re.compile(f"{FENCED}|{INDENTED}|{HEADING}", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str
    heading: str
    language: str
    text: str

    @property
    def place(self):
        return f"{self.page}#{anchor(self.heading)}"


def anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def blocks_of(page):
    heading = ""
    for part in PART.finditer(page.read_text()):
        if part["heading"]:
            heading = part["heading"]
        else:
            text = part["fenced"] or re.sub(r"(?m)^ {4}", "", part["indented"])
            yield Block(page.name, heading, part["language"] or "", text)


def man_examples():
    """Each line is an example of its own."""
    for page in sorted(BUILD.glob("man/*.[17]")):
        text = "".join(re.findall(r"(?ms)^\.EX\n(.*?)^\.EE", page.read_text()))
        text = text.replace("\\-", "-").replace("\\(aq", "'").replace("@prefix@", "/usr/local")
        yield from (Block(page.name, "Examples", "", line) for line in text.splitlines())


def anchors_of(page):
    headings = [part["heading"] for part in PART.finditer(page.read_text())]
    return set(map(anchor, filter(None, headings)))


def prose_of(page):
    return PART.sub("", page.read_text())


def library_example():
    """The whole C program in docs/library.md."""
    (source,) = [b.text for b in blocks_of(ROOT / "docs/library.md") if b.language == "c"]
    return source


@functools.cache
def help_of(name):
    return run(name, "--help").stdout


def long_options(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))
