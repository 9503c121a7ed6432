"""%%mp, in a real Jupyter kernel that was started plainly."""
import json
import os
import re
import subprocess

import browser
import pytest
from harness import HANG_SECONDS, PACKAGES, ROOT, environment, run, wait_until
from manual import blocks_of
from pythons import PROGRAMS

LOAD, EXAMPLE = [b.text for b in blocks_of(ROOT / "docs/python-package.md") if b.text[0] == "%"]
CELLS = {
    "earlier": "old = bytearray(70 << 20)",
    "load": LOAD,
    "first": "%%mp\n\nsize = 30 << 20\ndata = bytearray(size)\nprint('<b>')\nlen(old) >> 20",
    "failing": "%%mp -o 'my cell.bin' --stacks=python\nmore = bytearray(9 << 20)\n1 / 0",
    "refused": "%%mp --sample=big\nran = True",
    "later": "len(data) >> 20, 'ran' in globals()",
    "example": EXAMPLE,
}


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    work, programs = tmp_path_factory.mktemp("notebook"), environment("notebook") / "bin"
    variables = dict.fromkeys(["HOME", "TMPDIR"], str(work))
    done = subprocess.run(
        [programs / "python3", PROGRAMS / "notebook.py"],
        input=json.dumps(list(CELLS.values())),
        cwd=work,
        env=dict(
            os.environ,
            **variables,
            PATH=f"{programs}:{os.environ['PATH']}",
            PYTHONPATH=str(PACKAGES),
        ),
        capture_output=True,
        text=True,
        timeout=HANG_SECONDS,
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(CELLS, json.loads(done.stdout)), directory=work)


def test_the_cell_runs_as_ever_and_only_its_memory_is_shown(notebook):
    first = notebook["first"]
    assert (first["status"], first["stream"]["text"]) == ("ok", "<b>\n")
    assert first["execute_result"]["data"]["text/plain"] == "70"
    summary = first["display_data"]["data"]["text/plain"]
    assert re.search(r"Peak heap +30\.\d MiB", summary)
    assert re.search(r"SITE\n +30\.0 MiB .* In\[3\]:4\n", summary), summary
    assert notebook["later"]["execute_result"]["data"]["text/plain"] == "(30, False)"


def test_a_failing_cell_fails_and_still_has_its_report(notebook):
    failing = notebook["failing"]
    assert (failing["status"], failing["error"]["ename"]) == ("error", "ZeroDivisionError")
    assert "In[4]:2" in failing["display_data"]["data"]["text/plain"]
    assert "9.0 MiB" in run("mpreport", "peak", notebook["directory"] / "my cell.bin").stdout


def test_the_manuals_cell_works(notebook):
    assert "In[7]:2" in notebook["example"]["display_data"]["data"]["text/plain"]


def test_a_bad_option_is_refused(notebook):
    assert '--sample is "big"' in notebook["refused"]["error"]["evalue"]


def test_the_page_works_in_its_frame(notebook, tmp_path):
    frame = notebook["first"]["display_data"]["data"]["text/html"]
    (tmp_path / "cell.html").write_text(f"<!doctype html><meta charset=utf-8>{frame}")
    driver = browser.start(tmp_path / "profile")
    try:
        driver.get((tmp_path / "cell.html").as_uri())
        driver.switch_to.frame(0)
        page = browser.Page(driver)
        wait_until(page.table)
        name, size, *_ = page.table()[0]
        assert size >> 20 == 30 and "In[3]:4" in page.text("#sites tbody tr")
        page.choose(measure="allocated")
        assert page.total()[0] >> 20 == 30 and page.errors() == []
    finally:
        driver.quit()
