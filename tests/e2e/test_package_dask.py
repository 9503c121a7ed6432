"""A real cluster on loopback adds up a fleet's captures as mpreport does."""
import json
from pathlib import Path

from harness import run
from pythons import SYSTEM
from scripted import Script, report
from test_build import plain_build_only
from test_package_tables import FORKING, by_line, with_libraries

pytestmark = plain_build_only
HOST, BOOT_ID = 7, 8

CLUSTER = """\
import json, os, signal, warnings
import distributed, mp_profiler.dask

class Doom(distributed.WorkerPlugin):
    "The first worker to finish 20 of the tasks that read families is killed."
    done = 0
    def transition(self, key, start, finish, **_):
        self.done += start == "executing"
        if self.done >= 20 and not os.path.exists("killed"):
            open("killed", "x").close()
            os.kill(os.getpid(), signal.SIGKILL)

def records(frame):
    return frame.compute().to_dict("records")

def workers(client):
    return set(client.run(os.getpid).values())

if __name__ == "__main__":
    options = dict(n_workers=3, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with distributed.Client(**options) as client, warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        try:
            mp_profiler.dask.open("web1.bin", "notes.txt")
        except mp_profiler.CaptureError as error:
            refusal = str(error)
        fleet = mp_profiler.dask.open("web*.bin", "notes.txt", skip_unreadable=True)
        totals, before = fleet.totals(memory="heap"), workers(client)
        client.register_plugin(Doom())
        totals = records(totals)
        site = ["function", "file", "line"]
        few = mp_profiler.dask.open("web1?.bin", "web.real*.bin")
        print(json.dumps(dict(
            refusal=refusal,
            totals=totals,
            killed=len(before - workers(client)),
            families=sorted(len(family.paths) for family in fleet.families),
            blocks=records(few.blocks().groupby(site)["weight"].sum(split_out=1).reset_index()),
            allocations=records(few.report("allocations", memory="heap")),
            events=len(few.events()),
            hosts=sorted(set(few.streams()["host"].compute())),
            verdicts=list(few.verdicts()["verdict"]),
            said=[str(one.message) for one in said if one.category is mp_profiler.CaptureWarning],
        )))
"""


def on_host(number):
    """All start in the same millisecond, as jobs of a timer do, and yet are separate runs."""
    script = Script(number + 1, fields=[(HOST, f"node{number % 4}"), (BOOT_ID, f"boot {number}")])
    script.alloc(1, 1000 + number, f"main serve:{number % 5 + 1}").alloc(2, 64, "main log", until=3)
    return script


def test_totals_survive_a_corrupt_capture_and_a_killed_worker():
    for number in range(198):
        on_host(number).save(f"web{number}.bin")
    Path("app.py").write_text(FORKING)
    run("mprun", "-q", "-o", "web.real.bin", SYSTEM, "-S", "app.py")
    content = Path("web7.bin").read_bytes()
    Path("web7.bin").write_bytes(content[:-40] + b"\xff" * 9 + content[-31:])
    Path("notes.txt").write_text("some notes, and no capture at all\n" * 9)
    Path("cluster.py").write_text(CLUSTER)
    found = json.loads(with_libraries(None, "cluster.py").stdout)

    assert found["killed"] == 1 and found["families"] == [1] * 198 + [2]
    assert "notes.txt: not a capture" in found["refusal"]
    assert "skipped" in found["said"][0] and "web7.bin: corrupt" in found["said"][0]
    assert [text for text in found["said"][1:] if "web7.bin: damaged" in text]
    everything = sorted(Path().glob("web*.bin"))
    assert len(everything) == 200
    for view, column in ("leaks", "leaked_bytes"), ("allocations", "allocated_bytes"):
        expected = report(view, *everything, status=3)["rows"]
        assert by_line(found["totals"], column) == by_line(expected, "bytes")
        of_host = [row for row in found["totals"] if row["host"] == "node0"]
        expected = report(view, *(f"web{number}.bin" for number in range(0, 198, 4)))["rows"]
        assert by_line(of_host, column) == by_line(expected, "bytes")

    few = [*Path().glob("web1?.bin"), *Path().glob("web.real*.bin")]
    expected = by_line(report("allocations", *few)["rows"], "bytes")
    assert by_line(found["blocks"], "weight") == expected == by_line(found["allocations"], "bytes")
    assert found["events"] == run("mpcat", "--format=csv", *few).stdout.count("\n") - 1
    assert len(found["hosts"]) == 5
    assert [verdict.startswith("complete") for verdict in found["verdicts"]] == [True] * 11
