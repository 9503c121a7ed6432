"""Writes small files in the formats of memray and heaptrack, with every kind of record."""
import struct
import sys
from pathlib import Path

from encoder import svar, uvar

START_MS = 1_700_000_000_000
VERSIONS = 11, 12, 13
CALLS = {
    11: "malloc free calloc realloc posix_memalign aligned_alloc memalign valloc pvalloc mmap "
    "munmap py_malloc py_calloc py_realloc py_free".split(),
    12: "py_free py_malloc py_calloc py_realloc free malloc realloc calloc posix_memalign "
    "aligned_alloc memalign valloc pvalloc mmap munmap".split(),
}

# For a Python release: a line table whose second instruction is two lines on, and its position.
LINE_TABLES = {9: (b"\x02\x02", 2), 10: (b"\x02\x00\x02\x02", 1), 12: (b"\xe8\x00\xe8\x04", 2)}


def text(value):
    return value.encode(errors="surrogateescape") + b"\0"


class Memray:
    """Gathers records. `events` lists what an import must give: (kind, tid, address, size)."""

    def __init__(self, version, native=False, pid=812, start=START_MS, layout=0, python=12):
        self.version, self.old, self.python = version, version == 11, python
        self.native, self.pid, self.start, self.layout = native, pid, start, layout
        self.body, self.events, self.recent, self.last = b"", [], [], {}
        self.frames = self.nodes = 0
        self.thread(1)

    def change(self, field, value):
        step, self.last[field] = value - self.last.get(field, 0), value
        return svar(step)

    def thread(self, tid, name=None):
        self.tid = tid
        self.body += struct.pack("<BQ", 12, tid) + (b"\x0a" + text(name) if name else b"")

    def sample(self, milliseconds, resident):
        self.body += bytes([11 if self.old else 2]) + uvar(resident) + uvar(milliseconds)

    def push(self, function, line, entry=True):
        self.frames += 1
        names = text(function) + text("app.py")
        if self.old:
            self.body += bytes([3 if entry else 0x13]) + self.change("frame", self.frames) + names
            self.body += self.change("line", line) + b"\x04" + self.change("frame", self.frames)
        else:
            table, position = LINE_TABLES[self.python]
            self.body += b"\x0e" + uvar(self.frames) + names + self.change("line", line - 2)
            self.body += uvar(len(table)) + table
            self.body += bytes([64 + entry]) + uvar(self.frames) + svar(position)

    def pop(self, count):
        self.body += bytes([9 | count - 1 << 4 if self.old else 15 + count])

    def module(self, path, bias, size):
        self.body += b"\x06\x07" + text(path) + struct.pack("<BQBQ", 1, bias, 8, 0) + uvar(size)

    def node(self, address, parent):
        self.nodes += 1
        self.body += b"\x05" + self.change("code", address) + self.change("node", parent)
        return self.nodes

    def address(self, address):
        if address in self.recent:
            return self.recent.index(address), b""
        self.recent = [address] + self.recent[:14]
        return 15, self.change("address", address >> 3)

    def object(self, address, node=0):
        if not self.old:
            place, spelled = self.address(address)
            self.body += bytes([33 | place << 1]) + spelled
            self.body += self.change("node", node) if self.native else b""

    def call(self, kind, address, size=0, node=0):
        self.events.append((kind, self.tid, address, size))
        number = CALLS[min(self.version, 12)].index(kind) + 1
        sized = not kind.endswith("free")
        traced = self.change("node", node) if self.native and sized else b""
        size = uvar(size) if sized else b""
        if self.old:
            lead = bytes([number << 4 | (2 if traced else 1)])
            self.body += lead + self.change("address", address) + size + traced
        else:
            place, spelled = self.address(address)
            self.body += bytes([128 | place << 3 | (number if number < 8 else 0)]) + spelled
            self.body += (b"" if number < 8 else bytes([number])) + traced + size

    def header(self, duration=50):
        head = b"memray\0" + struct.pack("<I", self.version)
        head += b"" if self.old else struct.pack("<I", 0x030000F0 | self.python << 16)
        head += bytes([self.native, self.layout])
        head += struct.pack("<4Q", len(self.events), 0, self.start, self.start + duration)
        head += text("app.py --fast") + struct.pack("<IQQBB", self.pid, 1, 0, 1, 1)
        head += b"" if self.old else b"\0"
        return head + (b"/lib\0/site\0\0/a\0/b\0\0" if self.version >= 13 else b"")

    def file(self):
        return self.header() + self.body + (b"\x10" if self.old else b"\x01")


def memray(version, native=False, **options):
    story, node = Memray(version, native, **options), 0
    if native:
        story.module("/nowhere/libpython3.so", 0x10000, 0x1000)
        node = story.node(0x20001, story.node(0x10101, 0))
    story.sample(1, 1 << 20)
    story.push("main", 10)
    story.push("load", 20, entry=False)
    for number, kind in enumerate(CALLS[11]):
        if not kind.endswith(("free", "munmap")):
            story.call(kind, 0x100000 * (number + 1), 8192 + number, node)
    story.object(0x7000, node)
    story.sample(20, 2 << 20)
    story.thread(2, "worker\x1b[2J")
    story.push("</script>\udcff", 30)
    story.call("malloc", 0x5000, 77, node)
    story.call("free", 0x100000)
    story.call("py_free", 0xC00000)
    story.thread(1)
    story.pop(1)
    story.call("munmap", 0xA00000, 4096, node)
    story.call("calloc", 0x100000, 5, node)
    return story


def heaptrack(version=3):
    names = ["/bin/app", "main", "app.c", "grow", "two\nlines" if version >= 3 else "two words"]
    lines = [f"v 10400 {version:x}", "X app --first\nsecond", "I 1000 4000", "S leak:x", "A"]
    lines += [f"s {len(name):x} {name}" if version >= 3 else f"s {name}" for name in names]
    lines += ["i 401000 1 2 3 a", "i 401100 1 4 3 14 5 3 1e", "i 401200 1", "t 1 0", "t 2 1"]
    lines += ["t 3 1", "a 64 2", "a 8 3", "+ 0", "+ 0", "c a", "R 100", "+ 1", "- 0", "+ 0", "- 0"]
    return "\n".join(lines + ["c 14", "", "# strings: 5", "# ips: 3", ""]).encode()


def files():
    made = {f"heaptrack-{version}": heaptrack(version) for version in (2, 3)}
    for version in VERSIONS:
        made[f"memray-{version}"] = memray(version).file()
        made[f"memray-{version}-native"] = memray(version, native=True).file()
    return made


if __name__ == "__main__":
    for name, content in files().items():
        Path(sys.argv[1], name).write_bytes(content)
