"""Builds the distribution mp-profiler for pip, as PEP 517 describes.

The wheel holds no extension module, so it serves every Python. The tools go to bin/ as they are,
with no Python in front of them, and the libraries to lib/mp/, where mprun looks anyway. Those from
beyond glibc get names of their own, so that a process can have another copy beside ours."""
from __future__ import annotations

import base64
import hashlib
import io
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

NAME = "mp_profiler"
LIBRARIES = ("libmpcapture.so", "libmpheap.so.0")
GLIBC = re.compile(r"(ld-linux.*|ld64|lib(c|m|dl|rt|pthread|resolv|util))\.so\.\d+")
METADATA = """\
Metadata-Version: 2.1
Name: mp-profiler
Version: {version}
Summary: A memory profiler for native and Python programs on Linux
Classifier: Framework :: IPython
Classifier: Framework :: Pytest
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.8
Provides-Extra: parquet
Requires-Dist: pyarrow; extra == "parquet"
Provides-Extra: dask
Requires-Dist: dask[dataframe]; extra == "dask"
Description-Content-Type: text/markdown

{readme}"""
WHEEL = "Wheel-Version: 1.0\nGenerator: mp\nRoot-Is-Purelib: false\nTag: {tag}\n"
ENTRY_POINTS = "[pytest11]\nmp = mp_profiler.pytest_plugin\n"


def output_of(*command: str | Path) -> str:
    environment = {**os.environ, "LC_ALL": "C"}
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment)
    if done.returncode:
        sys.exit(f"{command[0]} failed with status {done.returncode}")
    return done.stdout


def version() -> str:
    found: list[str] = re.findall(r'MP_VERSION "(.*)"', Path("include/mp/format.h").read_text())
    return found[0]


def metadata() -> bytes:
    return METADATA.format(version=version(), readme=Path("README.md").read_text("utf-8")).encode()


def build() -> None:
    if sys.platform != "linux":
        sys.exit("mp runs on Linux only.")
    missing = output_of("scripts/missing", "build", "wheel")
    if missing:
        sys.exit(
            f"The build needs these packages, as Debian names them:\n{missing}"
            'Install them, or let "scripts/bootstrap packages build wheel" do it.'
        )
    print(output_of("make", "-s", f"-j{len(os.sched_getaffinity(0))}", "B=build", "all"), end="")


def needed_by(binary: Path) -> list[str]:
    names = re.findall(r"\(NEEDED\).*\[(.*)\]", output_of("readelf", "--dynamic", binary))
    return [name for name in names if not GLIBC.fullmatch(name)]


class Stage:
    """A directory with bin/ and lib/mp/, whose files need only each other and glibc."""

    def __init__(self, root: Path) -> None:
        self.tools, self.libraries = root / "bin", root / "lib" / "mp"
        self.tools.mkdir()
        self.libraries.mkdir(parents=True)

    def add(self, source: Path, copy: Path) -> None:
        shutil.copyfile(source, copy)
        output_of("strip", "--strip-unneeded", copy)
        places = dict(re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", source)))
        needed = needed_by(source)
        for name in needed:
            if name not in places:
                sys.exit(f"{source} needs {name}, which the loader does not find.")
            output_of("patchelf", "--replace-needed", name, self.bundle(name, places[name]), copy)
        if needed:
            path = "$ORIGIN/../lib/mp" if copy.parent == self.tools else "$ORIGIN"
            output_of("patchelf", "--set-rpath", path, copy)

    def bundle(self, name: str, source: str) -> str:
        digest = hashlib.sha256(Path(source).read_bytes()).hexdigest()[:8]
        copy = self.libraries / name.replace(".so", f"-{digest}.so", 1)
        if not copy.exists():
            self.add(Path(source), copy)
            output_of("patchelf", "--set-soname", copy.name, copy)
        return copy.name

    def platform(self) -> str:
        """By the newest symbol of glibc that any file asks for."""
        text = output_of("readelf", "-V", *self.tools.iterdir(), *self.libraries.iterdir())
        minors = re.findall(r"Name: GLIBC_2\.(\d+)", text.replace("_ABI_DT_RELR", "_2.36"))
        return f"manylinux_2_{max(17, *map(int, minors))}_{os.uname().machine}"


def write_wheel(path: Path, files: dict[str, bytes], record: str) -> None:
    rows = [f"{record},,\n"]
    for name, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        rows.append(f"{name},sha256={digest},{len(data)}\n")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in {**files, record: "".join(rows).encode()}.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100755 if ".data/scripts/" in name else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    build()
    release = f"{NAME}-{version()}"
    sources = [*Path("python", NAME).rglob("*.py"), Path("python", NAME, "py.typed")]
    files = {str(path.relative_to("python")): path.read_bytes() for path in sorted(sources)}
    with tempfile.TemporaryDirectory() as directory:
        stage = Stage(Path(directory))
        for tool in Path("tools").glob("mp*"):
            stage.add(Path("build/bin", tool.name), stage.tools / tool.name)
        for library in LIBRARIES:
            stage.add(Path("build/lib", library), stage.libraries / library)
        tag = f"py3-none-{stage.platform()}"
        for place, staged in ("scripts", stage.tools), ("data/lib/mp", stage.libraries):
            for path in sorted(staged.iterdir()):
                files[f"{release}.data/{place}/{path.name}"] = path.read_bytes()
    files[f"{release}.dist-info/METADATA"] = metadata()
    files[f"{release}.dist-info/WHEEL"] = WHEEL.format(tag=tag).encode()
    files[f"{release}.dist-info/entry_points.txt"] = ENTRY_POINTS.encode()
    name = f"{release}-{tag}.whl"
    write_wheel(Path(wheel_directory, name), files, f"{release}.dist-info/RECORD")
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The tarball of `make dist`, under the name and with the file that Python's tools expect."""
    release = f"{NAME}-{version()}"
    output_of("make", "-s", "B=build", "dist")
    with tarfile.open(f"build/mp-{version()}.tar.gz") as tarball:
        with tarfile.open(Path(sdist_directory, f"{release}.tar.gz"), "w:gz") as sdist:
            for member in tarball:
                data = tarball.extractfile(member) if member.isfile() else None
                member.name = f"{release}/{member.name.split('/', 1)[1]}"
                sdist.addfile(member, data)
            description = tarfile.TarInfo(f"{release}/PKG-INFO")
            description.size, description.mtime = len(metadata()), member.mtime
            sdist.addfile(description, io.BytesIO(metadata()))
    return f"{release}.tar.gz"
