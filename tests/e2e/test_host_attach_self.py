"""A program that loads the library itself starts and ends captures with mp_capture_attach."""
from attachees import ATTACHEE, BLOCKS, LEAK, PLUGIN, innermost, running
from harness import LIBRARY, run
from hosts import captures, tails


def test_each_capture_has_its_own_blocks_and_the_linkage_is_put_back():
    with running(ATTACHEE, "serve", LIBRARY) as target:
        before = target.linkage()
        target.do("leak", "MP_OUTPUT=c1.bin", "leak", "thread", "saved", "one")
        assert target.linkage() != before
        target.do("detach", "leak", "unload", "two", "MP_OUTPUT=c2.bin", "two", "detach")
        assert target.linkage() == before
        assert (captures(), tails()) == (["c1.bin", "c2.bin"], [])
        assert target.finish() == (0, "", "")
    for name in captures():
        run("mpcheck", "--strict", "--heap", name)
    assert innermost(LEAK, "c1.bin") == ["leak_blocks"] * 2 * BLOCKS
    assert innermost(LEAK, "c2.bin") == []
    # The second library came where the first had been, while no hook was watching.
    assert [innermost(PLUGIN, name) for name in captures()] == [["plugin_one"], ["plugin_two"]]
    assert "release_through" not in run("mpreport", "leaks", "c1.bin").stdout
