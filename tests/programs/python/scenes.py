"""Allocates from every kind of Python frame: scenes.py SCENE..."""
import asyncio
import cProfile
import ctypes
import gc
import multiprocessing
import sys
import threading

from witness import free, here, libc, malloc, probe

SOURCE = "def {name}():\n{padding}    free(malloc(here()))\n"


def compiled(name, file, padding=0):
    scope = dict(globals())
    exec(compile(SOURCE.format(name=name, padding="\n" * padding), file, "exec"), scope)
    return scope.pop(name)


def descend(depth, through_c=False):
    if depth % 97 == 0:
        free(malloc(here()))
    if depth and through_c:
        list(map(descend, [depth - 1], [True]))
    elif depth:
        descend(depth - 1)
    if depth % 89 == 0:
        free(malloc(here()))


def calls():
    class Body:
        free(malloc(here()))

        def __init__(self):
            probe()

        def __del__(self):
            probe()

        @property
        def value(self):
            return probe()

    for _ in range(20):  # so that some instructions are specialised
        Body().value
    [probe() for _ in range(2)]
    sorted([1, 2], key=lambda _: probe())
    try:
        raise KeyError(probe())
    except KeyError:
        probe()
    finally:
        probe()
    descend(400)
    descend(40, through_c=True)


def callback():
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(probe)
    libc.qsort((ctypes.c_int * 2)(), ctypes.c_size_t(2), ctypes.c_size_t(4), compare)


def generators():
    def inner():
        try:
            yield free(malloc(here()))
        except KeyError:
            yield probe()
        finally:
            probe()

    def outer():
        yield from inner()

    list(outer())
    thrown, closed = outer(), outer()
    next(thrown), next(closed)
    thrown.throw(KeyError())
    closed.close()


def coroutines():
    async def numbers():
        for _ in range(2):
            await asyncio.sleep(0)
            yield probe()

    async def task():
        async for _ in numbers():
            free(malloc(here()))

    async def main():
        await asyncio.gather(
            task(), task(), asyncio.get_running_loop().run_in_executor(None, probe)
        )

    asyncio.run(main())


def long_code():
    """Lines far apart, in a table long enough to be read from where it was left."""
    lines = "".join(
        "probe()" + "\n" * (1 + number % 7 * 50) + "x = 1\n" * 20 for number in range(60)
    )
    exec(compile("for _ in range(2):\n    " + lines.replace("\n", "\n    "), "long.py", "exec"))


def names():
    class Name(str):
        pass

    for name in ["größe", "размер", "大小", "𠀀𠀁"]:
        compiled(name, f"/{name}/😀 'a\";.py")()
    function = compiled("plain", "undecodable-\udcff.py")
    function()
    function.__code__ = function.__code__.replace(co_name=Name("süb"), co_filename=Name("sub.py"))
    function()


def reused_code(prefix="f"):
    addresses = []
    for number in range(60):
        function = compiled(f"{prefix}{number}", f"{prefix}{number % 7}.py", number % 5)
        function()
        addresses.append(id(function.__code__))
        del function
        if number % 10 == 0:
            gc.collect()
    assert prefix != "f" or len(set(addresses)) < len(addresses)


def mirrored():
    """A Thue-Morse sequence of calls and its opposite, which no polynomial hash tells apart."""

    def step(depth, flip):
        if depth == 1024:
            free(malloc(here()))
        elif bin(depth).count("1") % 2 == flip:
            step(depth + 1, flip)
        else:
            step(depth + 1, flip)

    sys.setrecursionlimit(2000)
    for flip in [0, 1] * 3:
        step(0, flip)


def threads():
    def work(name):
        reused_code(name)
        descend(10)

    workers = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
    sys.setswitchinterval(1e-5)
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


def profiled():
    with cProfile.Profile() as profile:
        descend(5)
        generators()
    assert any(getattr(entry.code, "co_name", "") == "descend" for entry in profile.getstats())


def processes():
    for method in ["fork", "spawn", "forkserver"]:
        probe()
        child = multiprocessing.get_context(method).Process(target=descend, args=(3,))
        child.start()
        child.join()
        assert child.exitcode == 0


def greenlets():
    """No list() here: a free-threaded one holds a lock, which a switch of greenlets breaks."""
    import greenlet

    def bounce(depth):
        if depth:
            return next(map(bounce, [depth - 1]))
        for _ in range(3):
            probe()
            main.switch()

    def start(depth):
        """Each begins at another depth of the C stack, which later ones overwrite."""
        if depth:
            return next(map(start, [depth - 1]))
        started.append(greenlet.greenlet(bounce))
        started[-1].switch(len(started))

    main, started = greenlet.getcurrent(), []
    for depth in [9, 0, 4]:
        start(depth)
    for each in started * 3:
        each.switch()
        probe()


def gevents():
    import gevent

    def task(depth):
        for _ in range(3):
            descend(depth, through_c=True)
            gevent.sleep(0)

    gevent.joinall([gevent.spawn(task, depth) for depth in range(4)], raise_error=True)


if __name__ == "__main__":
    for scene in sys.argv[1:]:
        globals()[scene]()
