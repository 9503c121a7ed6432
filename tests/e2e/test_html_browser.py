"""The HTML report in Chromium, with real clicks, drags and keys."""
import os
import random
import shutil
from pathlib import Path

import pytest
from harness import program, run
from scripted import SAMPLE_INTERVAL, Script, report
from test_html import VIEWS
from test_resident_report import PAGE, rise_and_fall

if os.environ.get("MP_SANITIZED"):
    pytest.skip("the browser tests run in the plain build only", allow_module_level=True)
if not (shutil.which("chromium") and shutil.which("chromedriver")):
    pytest.skip("needs chromium and chromedriver", allow_module_level=True)
Keys = pytest.importorskip("selenium.webdriver").Keys
browser = pytest.importorskip("browser")


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with browser.start(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def page(driver):
    page = browser.Page(driver)
    yield page
    assert page.errors() == []


@pytest.fixture
def shop():
    script = Script().alloc(0, 500, "main:1 load:2 parse:3").alloc(10, 100, "main:1 load:9")
    script.alloc(20, 300, "main:4 serve:5 parse:3", thread=101)
    script.alloc(30, 50, "main:4 serve:6", thread=101).alloc(40, 50, "main:4 serve:6", thread=101)
    return script.save("shop.bin", end=99)


def assert_page_agrees(page, files):
    """The command that the page shows must give its total and its rows."""
    for measure, view in VIEWS.items():
        page.choose(measure=measure)
        command = page.text("#command").split()
        assert command[:2] == ["mpreport", view]
        expected = report(*command[1:], *files)
        totals = expected["totals"]
        assert page.total() == (totals[f"{measure}_bytes"], totals[f"{measure}_blocks"])
        rows = [(row["function"], row["bytes"], row["blocks"]) for row in expected["rows"]]
        assert sorted(row[:3] for row in page.table() if row[2]) == sorted(rows)
        if measure == "peak":
            assert page.text("#meaning").endswith(f"at {totals['peak_time']:.3f} s")


def test_a_dragged_range_shows_what_mpreport_gives_for_it(page):
    files, chance = [], random.Random(7)
    for pid, end in (1, 999), (2, 500):
        script = Script(pid)
        for time in range(end):
            until = chance.choice([None, time, min(end, time + chance.randrange(400))])
            frames = f"main f{chance.randrange(3)} g{chance.randrange(4)}"
            script.alloc(time, chance.randrange(1, 9999), frames, until, thread=100 + time % 3)
        files.append(script.save(f"{pid}.bin", end=end))
    page.open(*files)
    assert "steps of 10 ms" in page.text("#resolution")
    page.drag(0.705, 0.255)
    assert page.text("#range") == "0.250 s to 0.710 s"
    assert_page_agrees(page, files)
    page.find("#plot").click()
    assert page.text("#command") == "mpreport temporary"


def test_the_page_of_a_real_forking_program_agrees_with_mpreport(page):
    run(
        "mprun",
        "-o",
        "real.bin",
        "--",
        "sh",
        "-c",
        '"$0" 12 & "$0" 13; wait',
        program("many_stacks"),
    )
    files = sorted(Path().glob("real*.bin"))
    page.open("allocations", *files, "--function=take_block")
    assert page.total()[1] == 2**12 + 2**13
    page.drag(0.3, 0.9)
    options = page.text("#command").removesuffix(", with this report's filters").split()[2:]
    totals = report(*files, "--function=take_block", *options)["totals"]
    # A temporary block may straddle the range's start, where the two count differently.
    for measure in "peak", "leaked", "allocated":
        page.choose(measure=measure)
        assert page.total() == (totals[f"{measure}_bytes"], totals[f"{measure}_blocks"])


def test_resident_follows_the_range_or_says_that_it_has_no_scan(page):
    name = rise_and_fall()
    page.open(name).choose(measure="resident")
    for start, end, pages in (0.3, 0.9, 50), (0.1, 0.3, 10), (0.5, 0.75, 30), (0.5, 0.95, 31):
        page.drag(start, end)
        totals = report(*page.text("#command").split()[1:], name)["totals"]
        assert page.total()[0] == totals["resident_bytes"] == pages * PAGE
        assert page.text("#meaning").endswith(f"at {totals['scan_time']:.3f} s")
        assert page.text("#caveat") == ""
    page.drag(0.87, 0.97)
    assert page.total()[0] == 50 * PAGE and "holds no scan" in page.text("#caveat")


def test_the_graph_zooms_inverts_splits_and_searches(page, shop):
    top = [(0, "all", 100), (1, "main", 100)]
    whole = [*top, (2, "load", 60), (2, "serve", 40), (3, "parse", 50), (3, "parse", 30)]
    assert page.open(shop).graph() == whole
    page.click("#flame > div", "serve")
    assert page.graph() == [*top, (2, "serve", 100), (3, "parse", 75)]
    page.choose(unit="blocks")
    assert page.graph() == [*top, (2, "serve", 100), (3, "parse", 33)]
    page.choose(unit="bytes")
    page.find("#unzoom").click()
    assert page.graph() == whole
    page.press("/", "PARS")
    assert page.each(".match") == ["parse", "parse"]
    assert page.text("#matches") == "Matched: 800 B in 2 blocks (80.0%)"
    assert page.table() == [("parse", 800, 2, 800)]
    page.find("#invert").click()
    assert page.graph()[1] == (1, "parse", 80) and (2, "load", 50) in page.graph()
    page.choose(split="thread")
    assert page.graph()[1:4] == [(1, "1/100", 60), (1, "1/101", 40), (2, "parse", 50)]
    page.choose(split="process")
    assert page.graph()[1] == (1, "1 shop", 100)


def test_the_table_sorts_and_groups(page, shop):
    page.open(shop, "--by=function")
    assert page.table()[0] == ("parse", 800, 2, 800)
    page.click("th", "With callees")
    assert [row[::3] for row in page.table()] == [
        *[("main", 1000), ("parse", 800), ("load", 600), ("serve", 400)]
    ]
    page.click("th", "With callees")
    assert page.table()[0][0] == "serve" and page.text("[aria-sort=ascending]") == "With callees"
    page.click("th button", "Name")
    assert [row[0] for row in page.table()] == ["load", "main", "parse", "serve"]
    page.choose(rows="thread")
    assert page.table() == [("1/100", 600, 2, 600), ("1/101", 400, 3, 400)]


def test_keys_alone_reach_the_theme_the_range_the_measure_and_the_graph(page, shop):
    def background():
        return page.find("body").value_of_css_property("background-color")

    before = page.open(shop) and background()
    page.press(Keys.TAB, Keys.ENTER)
    assert background() != before
    page.press(Keys.TAB, Keys.PAGE_UP, Keys.RIGHT, Keys.TAB, Keys.HOME, *[Keys.PAGE_UP] * 2)
    page.press(Keys.TAB, Keys.RIGHT)
    assert page.text("#command") == "mpreport leaks --from=0.011s --to=0.032s"
    assert page.total() == (350, 2)
    page.press(*[Keys.TAB] * 5, Keys.DOWN, Keys.DOWN, Keys.DOWN, Keys.ENTER)
    assert page.graph()[-1] == (3, "parse", 100) and "300 B" in page.text("#detail")
    page.press(Keys.ESCAPE)
    assert page.graph()[-1] == (3, "parse", 86)


def test_a_diff_shows_what_grew_and_what_vanished_but_not_what_moved(page):
    Script().alloc(0, 100, "main grew").alloc(0, 100, "main gone").alloc(
        0, 70, "main moved:1"
    ).save("a.bin")
    Script().alloc(0, 400, "main grew").alloc(0, 70, "main moved:2").save("b.bin")
    page.open("diff", "a.bin", "b.bin", "--by=function")
    assert page.text("#total") == "+200 B (270 B → 470 B)"
    assert page.graph()[2:] == [(2, "grew", 75), (2, "gone", 25)]
    assert page.each("#flame > div", "+e.style.getPropertyValue('--hue')")[2:] == [40, 250]
    rows = report("diff", "a.bin", "b.bin", "--by=function")["rows"]
    assert [row[:2] for row in page.table()[:2]] == [(r["function"], r["change"]) for r in rows]
    page.choose(measure="after")
    assert page.graph()[2:] == [(2, "grew", 85), (2, "moved", 15)]


def test_gaps_marks_estimates_and_a_missing_end_are_shown(page):
    script = Script(fields=[(SAMPLE_INTERVAL, 4096)]).alloc(0, 3000, "main early", weight=5000)
    script.add("mark", 20, text="warm")
    script.add("gap", 40, 3, size=10_000_000, value=9, thread=0)
    name = script.alloc(90, 3000, "main late", weight=5000).save("a.bin", reason=None)
    expected = report("leaks", name)
    page.open("leaks", name)
    assert page.each(".badge") == [f"Capture {word}" for word in expected["capture"]]
    assert "complete" not in expected["capture"]
    assert set(expected["notices"]) <= set(page.each("#notices li"))
    assert len(page.each("#chart .gap")) == len(expected["gaps"]) > 0
    assert page.text(".mark-name") == "warm"
    assert page.text("#total") == "about 9.8 KiB in 3 blocks"
    assert "may be false" in page.text("#caveat") and "may be false" in page.text("#sites")


def test_odd_names_stay_text(page):
    plain = [
        "</script><script>x()</script>",
        "<!--<script>",
        "<img src=x>",
        "\"a\" 'b' \\",
        "長 &lt;",
    ]
    names = {"new\nline": "new\\nline", "\x1b[31m": "\\x1b[31m", "bad\udcff": "bad\\xff"}
    names.update(zip(plain, plain))
    script = Script(fields=[(10, plain[0])])
    for time, name in enumerate(names):
        script.alloc(time, 100 - time, [name]).add("mark", time, text=name)
    page.open(script.save("a.bin"))
    assert [name for _, name, _ in page.graph()[1:]] == list(names.values())
    assert [row[0] for row in page.table()] == list(names.values())
    assert plain[0] in page.text("h1") and plain[0] in page.driver.title
    assert len(page.each("script, img")) == 2


def test_the_policy_refuses_every_load_and_any_other_script(page, shop):
    page.open(shop)
    Path("local.js").write_text("document.title = 'ran'")
    page.driver.execute_async_script(
        "const script = document.createElement('script');"
        "script.onload = script.onerror = arguments[0];"
        "script.src = 'local.js';"
        "document.body.append(script);"
    )
    assert page.driver.title != "ran" and "Content Security Policy" in page.errors()[0]
    policy = page.find("meta[http-equiv]").get_attribute("content")
    assert policy.startswith("default-src 'none';") and "unsafe" not in policy


def test_a_stack_ten_thousand_deep_can_be_followed_to_its_end(page):
    frames = [f"f{depth % 7}" for depth in range(9_999)] + ["leaf"]
    page.open(Script().alloc(0, 64, frames).save("deep.bin"))
    assert {row[3] for row in page.table()} == {64}
    for _ in range(2):
        page.find("#deeper").click()
    page.press(Keys.END, Keys.ENTER)
    assert page.text("#current") == "leaf" and page.each("#current", "e.ariaLevel") == ["10001"]
    page.find("#invert").click()
    assert [name for _, name, _ in page.graph()[1:]] == frames[::-1]


def test_pruned_stacks_still_count_in_the_totals_and_for_their_site(page):
    run("mprun", "-o", "many.bin", "--", program("many_stacks"), 16)
    page.open("many.bin")
    assert "[smaller stacks]" in page.text("#notices")
    sizes = [16 + call * 7919 % 1000 for call in range(2**16)]
    for measure, blocks in ("allocated", sizes), ("leaked", sizes[::3]):
        page.choose(measure=measure)
        assert page.table()[0] == ("take_block", sum(blocks), len(blocks), sum(blocks))
        assert page.total() == (sum(blocks), len(blocks))
