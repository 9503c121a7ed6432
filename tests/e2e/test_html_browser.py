"""The HTML report with real clicks, drags and keys: in Chromium, and its main paths in Firefox."""
import os
import random
import shutil
from pathlib import Path

import pytest
from harness import program, run, wait_until
from scripted import SAMPLE_INTERVAL, Script, report
from test_fragmentation_report import MIB, freed
from test_html import VIEWS
from test_lost_report import LOST, Searched
from test_resident_report import PAGE, RESIDENT, RESTART, Scanned, rise_and_fall
from test_source_lines import namesakes, python_run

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


@pytest.fixture(scope="module")
def firefox():
    if not shutil.which("firefox-esr"):
        pytest.skip("needs firefox-esr")
    with browser.start_firefox() as started:
        yield started


@pytest.fixture
def page(request):
    name = getattr(request, "param", "driver")
    page = browser.Page(request.getfixturevalue(name))
    yield page
    assert name == "firefox" or page.errors() == []  # Firefox's driver has no log


in_both = pytest.mark.parametrize(
    "page", ["driver", "firefox"], ids=["chromium", "firefox"], indirect=True
)


@pytest.fixture
def shop():
    script = Script().alloc(0, 500, "main:1 load:2 parse:3").alloc(10, 100, "main:1 load:9")
    script.alloc(20, 300, "main:4 serve:5 parse:3", thread=101)
    script.alloc(30, 50, "main:4 serve:6", thread=101).alloc(40, 50, "main:4 serve:6", thread=101)
    return script.save("shop.bin", end=99)


def assert_page_agrees(page):
    """The command that the page shows must give its total and its rows."""
    for measure, view in VIEWS.items():
        page.choose(measure=measure)
        expected = page.pasted()
        assert expected["view"] == view
        totals = expected["totals"]
        assert page.total() == (totals[f"{measure}_bytes"], totals[f"{measure}_blocks"])
        rows = [(row["function"], row["bytes"], row["blocks"]) for row in expected["rows"]]
        assert sorted(row[:3] for row in page.table()) == sorted(rows)
        if measure == "peak":
            assert page.text("#meaning").endswith(f"at {totals['peak_time']:.3f} s")


@in_both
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
    assert_page_agrees(page)
    page.find("#plot").click()
    assert page.text("#command") == "mpreport temporary 1.bin 2.bin"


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
    for measure in VIEWS:
        page.choose(measure=measure)
        totals = page.pasted()["totals"]
        assert page.total() == (totals[f"{measure}_bytes"], totals[f"{measure}_blocks"])


def test_resident_follows_the_range_or_says_that_it_has_no_scan(page):
    name = rise_and_fall()
    page.open(name).choose(measure="resident")
    for start, end, pages in (
        (0.3, 0.9, 50),
        (0.1, 0.3, 10),
        (0.5, 0.75, 30),
        (0.5, 0.95, 31),
    ):
        page.drag(start, end)
        totals = page.pasted()["totals"]
        assert page.total()[0] == totals["resident_bytes"] == pages * PAGE
        assert page.text("#meaning").endswith(f"at {totals['scan_time']:.3f} s")
        assert page.text("#caveat") == ""
    page.drag(0.87, 0.97)
    assert page.total()[0] == 50 * PAGE and "holds no scan" in page.text("#caveat")


@in_both
def test_the_graph_zooms_inverts_splits_and_searches(page, shop):
    top = [(0, "all", 100), (1, "main", 100)]
    whole = [
        *top,
        (2, "load", 60),
        (2, "serve", 40),
        (3, "parse", 50),
        (3, "parse", 30),
    ]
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
    assert [row[0] for row in page.table()] == [
        "load",
        "parse",
        "serve",
    ]  # main has 0 B
    page.choose(rows="thread")
    assert page.table() == [("1/100", 600, 2, 600), ("1/101", 400, 3, 400)]


def test_keys_alone_reach_the_theme_the_range_the_measure_and_the_graph(page, shop):
    def background():
        return page.find("body").value_of_css_property("background-color")

    before = page.open(shop) and background()
    page.press(Keys.TAB, Keys.ENTER)
    assert background() != before
    page.press(Keys.TAB, Keys.PAGE_UP, Keys.RIGHT, Keys.TAB, Keys.HOME, *[Keys.PAGE_UP] * 2)
    page.press(Keys.TAB, Keys.TAB, Keys.RIGHT)
    assert page.text("#command") == "mpreport leaks --from=0.011s --to=0.032s shop.bin"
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
    assert page.each("#flame > div", "+e.style.getPropertyValue('--hue')")[2:] == [
        40,
        250,
    ]
    rows = report("diff", "a.bin", "b.bin", "--by=function")["rows"]
    assert [row[:2] for row in page.table()] == [(r["function"], r["change"]) for r in rows]
    page.choose(measure="after")
    assert page.graph()[2:] == [(2, "grew", 85), (2, "moved", 15)]


def test_gaps_marks_estimates_and_a_missing_end_are_shown(page):
    script = Script(fields=[(SAMPLE_INTERVAL, 4096)]).alloc(0, 3000, "main early", weight=5000)
    script.add("mark", 20, text="warm")
    script.add("gap", 40, 3, size=10_000_000, value=9, thread=0)
    name = script.alloc(90, 3000, "main late", weight=5000).save("a.bin", reason=None)
    expected = report("leaks", name)
    page.open("leaks", name)
    assert page.each("#capture .badge") == [f"Capture {word}" for word in expected["capture"]]
    assert "complete" not in expected["capture"]
    assert set(expected["notices"]) <= set(page.each("#notices li"))
    assert len(page.each("#chart .gap")) == len(expected["gaps"]) > 0
    assert page.text(".mark-name") == "warm"
    assert page.text("#total") == "about 9.8 KiB ± 8.6 KiB in 3 blocks"
    assert "may be false" in page.text("#caveat") and "may be false" in page.text("#sites")


def test_odd_names_stay_text(page):
    plain = [
        "</script><script>x()</script>",
        "<!--<script>",
        "<img src=x>",
        "\"a\" 'b' \\",
        "長 &lt;",
    ]
    names = {
        "new\nline": "new\\nline",
        "\x1b[31m": "\\x1b[31m",
        "bad\udcff": "bad\\xff",
    }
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
    page.click("th button", "With callees")
    assert [row[3] for row in page.table()] == [64] * 8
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


def view_of(page):
    search = page.find("#search").get_property("value")
    theme = page.find("body").value_of_css_property("background-color")
    return (
        page.checked(),
        page.text("#range, #total"),
        search,
        theme,
        page.graph(),
        page.table(),
    )


@in_both
def test_back_forward_reload_and_a_link_bring_back_each_view(page, shop):
    page.open(shop)
    steps = [
        lambda: page.choose(measure="leaked"),
        lambda: page.drag(0.15, 0.8),
        lambda: page.choose(rows="function"),
        lambda: page.choose(split="thread"),
        lambda: page.find("#invert").click(),
        lambda: page.click("#flame > div", "parse"),
        lambda: page.press("/", "a&b #"),
        lambda: page.find("#theme").click(),
    ]
    views = [view_of(page)]
    for step in steps:
        step()
        assert view_of(page) not in views
        views.append(view_of(page))
    page.driver.refresh()
    assert view_of(page) == views[-1]
    link = page.driver.current_url
    for move, wanted in (page.driver.back, views[-2::-1]), (
        page.driver.forward,
        views[1:3],
    ):
        for view in wanted:
            move()
            wait_until(lambda: view_of(page) == view)
    page.driver.get("about:blank")
    page.driver.back()
    wait_until(lambda: page.each("#flame > div") and view_of(page) == views[2])
    page.driver.get("about:blank")
    page.driver.get(link)
    assert view_of(page) == views[-1]


def test_a_link_to_what_the_page_lacks_opens_it_as_usual(page, shop):
    usual, link = view_of(page.open(shop)), page.driver.current_url
    for fragment in (
        "measure=x&from=x&to=1e9&zoom=99.3&only=line.99&rows=&sort=?",
        "only=line.at%",
    ):
        page.driver.get("about:blank")
        page.driver.get(f"{link}#{fragment}")
        assert view_of(page) == usual


def test_the_zoom_outlasts_a_drag_and_esc_clears_one_thing_at_a_time(page, shop):
    page.open(shop).choose(measure="allocated")
    page.click("#flame > div", "serve")
    page.drag(0.6, 0.7)
    assert page.graph() == [(0, "all", 100)]
    page.drag(0.9, 0.005)
    assert page.graph()[2:] == [(2, "serve", 100), (3, "parse", 75)]
    page.press("/", "load", Keys.TAB)
    for gone in "zoom=", "search=", "to=":
        assert gone in page.driver.current_url
        page.press(Keys.ESCAPE)
        assert gone not in page.driver.current_url


def test_temporary_blocks_across_steps_and_threads_are_those_of_the_command(page):
    script = Script().alloc(100, 200 * MIB, "main slow", until=500, thread=7)
    for time in range(0, 960, 20):
        script.alloc(time, 64, "main queue", until=time + 21, thread=8)
    script.alloc(300, 9, "main passed", thread=9)
    script.alloc(301, 9, "main passed", thread=10)
    script.add("free", 600, 10, address=script.events[-2].address, thread=10)
    page.open(script.save("a.bin", end=999))
    for start, end, slow in (0.305, 0.705, 0), (0.055, 0.705, 1), (0.055, 0.405, 0):
        page.drag(start, end)
        assert_page_agrees(page)
        assert page.total()[0] // MIB == 200 * slow and page.total()[1] > 10


def test_filters_are_named_and_the_command_runs_as_pasted(page):
    for pid in 1, 2:
        script = Script(pid).alloc(0, 100, "main load wrap").alloc(5, 20, "main load known")
        script.alloc(9, 3, "main other").save(f"run {pid}.bin", end=50)
    Path("it's.txt").write_text("leak:known\n")
    filters = "--suppressions=it's.txt", "--skip=wrap", "--function=lo*", "--pid=2"
    page.open("leaks", "run 1.bin", "run 2.bin", *filters)
    assert browser.shell_words(page.each("#lines dd")[0]) == list(filters)
    assert page.table() == [("load", 100, 1, 100)]
    assert_page_agrees(page)
    page.open(
        "diff",
        "run 1.bin",
        "--vs",
        "run 1.bin",
        "run 2.bin",
        "--measure=leaked",
        filters[0],
    )
    assert page.pasted()["totals"]["change_bytes"] == 103 and "+103 B" in page.text("#total")


def test_samples_have_the_margins_of_the_text_and_noise_is_not_growth(page):
    for name, noisy, grown in ("a.bin", 20, 5), ("b.bin", 23, 80):
        script = Script(fields=[(SAMPLE_INTERVAL, 4096)])
        for site, count in ("noisy", noisy), ("grown", grown):
            for time in range(count):
                script.alloc(time, 64, f"main {site}", weight=4096)
        script.save(name, end=99)

    def assert_margins():
        errors = [f"± {row['error'] / 1024:.1f} KiB" for row in page.pasted()["rows"]]
        assert page.each("td.margin") == errors and page.find("td.margin").is_displayed()

    page.open("allocations", "b.bin").drag(0.1, 0.5)
    assert_margins()
    assert f"± {page.pasted()['totals']['allocated_error'] / 1024:.1f} KiB" in page.text("#total")
    page.open("diff", "a.bin", "b.bin")
    assert_margins()
    assert ["within noise" in row for row in page.each("#sites tbody tr")] == [
        False,
        True,
    ]
    strengths = page.each("#flame > div", "+e.style.getPropertyValue('--strength')")
    assert strengths[2] > 0 == strengths[3]


def test_a_rows_name_leads_to_just_its_stacks(page):
    script = Script().alloc(0, 50, "<module>.py:1").alloc(0, 30, "<module>.py:12", thread=101)
    page.open(script.save("a.bin"))
    page.click("#sites tbody button", "<module>")
    assert page.graph()[1:] == [(1, "<module><module>.py:1", 100)]
    assert page.text("#chosen-row").endswith("50 B in 1 block (62.5%)")
    page.choose(rows="thread")
    page.click("#sites tbody button", "1/101")
    assert page.graph()[1:] == [(1, "<module><module>.py:12", 100)]
    page.choose(rows="process")
    page.click("#sites tbody button", "1 shop")
    assert len(page.graph()) == 3 and "80 B" in page.text("#chosen-row")


@in_both
def test_a_search_marks_a_line_a_sliver_or_a_deep_frame_and_enter_goes_there(page):
    script = Script().alloc(0, 10**6, "main load:3").alloc(0, 10**5, "main load:7")
    script.alloc(0, 10**5, "main other:70").alloc(0, 2, "main a tiny").alloc(0, 1, "main b tiny")
    page.open(script.alloc(0, 10**5, "main " + "down " * 200 + "deep").save("a.bin"))
    page.press("/", "app.c:7")
    assert page.each(".match") == ["load"] and page.table() == [("load", 10**5, 1, 10**5)]
    page.press(Keys.ESCAPE, "tiny")
    assert min(page.each(".match", "e.offsetWidth")) >= 4
    for caller in "aba":
        page.press(Keys.ENTER)
        assert [name for _, name, _ in page.graph()] == ["all", "main", caller, "tiny"]
    page.press(Keys.ESCAPE, Keys.ESCAPE, "deep")
    assert page.each(".above-match") == ["down"]
    page.press(Keys.ENTER)
    assert page.each("#current.match") == ["deep"]
    assert page.box("#flame")[1] <= page.box("#current")[1] < page.box("#flame")[3]


def test_functions_of_one_name_are_two_frames(page):
    page.open(namesakes(), "--by=function")
    assert [width for _, _, width in page.graph()[-2:]] == [98, 2]
    assert page.graph()[-2][1] == "initdb.c"
    assert "net.c1.0 MiB" in page.hover(page.find("#flame > div:last-child"))
    assert [row[:2] for row in page.table()] == [("init", 40 * MIB), ("init", MIB)]


@in_both
def test_the_source_of_a_frame_has_the_bytes_of_each_line(page):
    page.open(python_run("a.bin"))
    assert page.find("#holds-source").is_displayed()
    lines = page.each("#source-lines tr", "[...e.cells].map(c => c.textContent)")
    assert ["50.0 MiB", "2", "    big = bytearray(50 << 20)"] in lines
    assert ["8.0 MiB", "3", "    small = bytearray(8 << 20)  # </script>"] in lines
    assert ["58.0 MiB", "7", "kept = load()"] in lines
    page.click("#sites tbody button", "<module>")
    assert page.text("#source .here .code") == "more = bytearray(1 << 20)"
    page.open("a.bin", "--no-source")
    assert not page.find("#holds-source").is_displayed() and not page.find("#source").is_displayed()


def test_a_diff_by_function_shows_no_line_that_only_moved(page):
    python_run("a.bin")
    python_run("b.bin", top="added = bytearray(3 << 20)\n")
    page.open("diff", "a.bin", "b.bin", "--by=function")
    assert [row[0] for row in page.table() if abs(row[1]) > MIB] == ["<module>"]
    assert [name for _, name, width in page.graph() if "app.py" in name and width > 10] == [
        "<module>app.py"
    ]


def test_a_diff_lists_what_shrank_and_a_long_name_is_whole_on_hover(page):
    name = "store_" + "very_long_" * 15 + "name"
    Script().alloc(0, 100, "main a").alloc(0, 50, "main b").alloc(0, 90, ["main", name]).save(
        "a.bin"
    )
    Script().alloc(0, 900, "main a").alloc(0, 10, "main b").save("b.bin")
    page.open("diff", "a.bin", "b.bin").choose(trend="shrank")
    assert [row[:2] for row in page.table()] == [(name, -90), ("b", -40)]
    assert name in page.hover(page.find("#flame > div:nth-of-type(4)"))
    assert page.each("#tip", "e.scrollWidth <= e.clientWidth") == [True]


def test_show_more_keeps_the_focus_in_the_table(page):
    script = Script()
    for number in range(20):
        script.alloc(0, 100 - number, f"main f{number}")
    page.open(script.save("a.bin")).find("#more").send_keys(Keys.ENTER)
    assert page.text(":focus") == "f15" and len(page.table()) == 20


def test_lifetimes_in_a_range_are_those_of_the_command(page):
    script, chance = Script(), random.Random(3)
    for time in range(0, 30_000, 100):
        life = chance.choice([None, 0, 20, 3000, 12_000])
        script.alloc(
            time,
            chance.randrange(1, 999),
            f"main f{time % 3}",
            None if life is None else time + life,
        )
    page.open("lifetimes", script.save("a.bin"))
    page.drag(0.1, 0.7)
    expected = page.pasted()
    assert page.total()[0] == expected["totals"]["allocated_bytes"]
    assert page.each("#sites .lives div", "e.children.length") == [5] * 3
    for life in "under_1ms", "under_100ms", "under_10s", "longer", "unfreed":
        page.choose(life=life)
        assert {row[:2] for row in page.table()} == {
            (r["function"], r[life]) for r in expected["rows"]
        }


def test_lost_blocks_are_a_measure(page):
    script = Searched()
    blocks = [script.block(time, time, f"main f{time}") for time in (10, 50, 60)]
    script.search(99, {blocks[0]: LOST, blocks[1]: LOST})
    page.open(script.save("a.bin")).choose(measure="lost")
    assert page.total() == (60, 2)
    page.drag(0.3, 0.997)
    assert page.total()[0] == page.pasted()["totals"]["lost_bytes"] == 50
    page.drag(0.2, 0.8)
    assert "No search" in page.text("#caveat")


def test_rss_is_drawn_by_cause_and_the_default_page_has_the_other_answers(page):
    page.open(freed(2000, 10_000))
    reading = page.hover(page.find("#plot"))
    assert "Allocator's spare, or unrecorded64.0 MiB" in reading and "Live blocks24 B" in reading
    (remedy,) = (
        line
        for line in run("mpreport", "fragmentation", "c.bin").stdout.splitlines()
        if line.startswith("Remedy")
    )
    assert " ".join(remedy.split()[1:]) in page.text("#lines")
    page.click("#lines .link", "“Fragmentation”")
    assert "64.0 MiB" in page.find("#answer-fragmentation").text
    assert "REQUESTED" in page.text("#answer-resident")
    assert "nothing keeps rising" in page.text("#answer-growth")


def test_a_small_rss_is_readable_beside_a_huge_reservation_and_under_its_limit(page):
    script = Scanned().block(1, "reserve", 0, 5 << 30)
    script.add("gauge", 1, 13, size=6000 * PAGE, thread=0)
    page.open(script.scan(2, (RESIDENT, 0, 5000), rss=5000, step=RESTART).save("a.bin", end=99))
    assert min(page.each("#chart :is(.level, .rss, .blocks)", "e.getBBox().height")) > 50
    assert page.box("#chart .limit")[1] < page.box("#chart .rss")[1]
    assert "The cgroup's limit, 23.4 MiB" in page.text("#legend")


def test_a_narrow_window_has_names_beside_sizes_and_a_steady_chart(page):
    size = dict(width=400, height=900, deviceScaleFactor=1, mobile=False)
    page.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    try:
        place = page.open(rise_and_fall()).box("#plot")
        assert "RSS" in page.hover(page.find("#plot")) and page.box("#plot") == place
        page.drag(0.2, 0.6)
        assert page.box("#plot") == place
        assert page.box("#sites tbody td")[0] >= 0 and page.box("#sites tbody .name")[2] <= 400
        assert page.each("html", "e.scrollWidth <= e.clientWidth") == [True]
    finally:
        page.driver.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
