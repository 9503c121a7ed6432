"""Reads captures in one of several ways, and prints the rows and the seconds, without start-up.

    frames.py WAY FILE [ARGUMENT]
"""
import sys
import time


def pandas_frame(path):
    import mp_profiler, pandas, pyarrow  # noqa: E401, F401

    return lambda: len(mp_profiler.open(path).events().to_pandas())


def polars_frame(path):
    import mp_profiler, polars  # noqa: E401

    return lambda: len(polars.DataFrame(mp_profiler.open(path).events()))


def memray_frame(path, packages, with_lines=True):
    sys.path.append(packages)
    import memray, pandas  # noqa: E401

    def row(record):
        numbers = record.allocator, record.tid, record.address, record.size, record.stack_id
        has_stack = with_lines and record.size
        frames = record.stack_trace(max_stacks=1) if has_stack else None
        return numbers + (frames[0] if frames else ("", "", 0) if with_lines else ())

    records = memray.FileReader(path).get_allocation_records
    return lambda: len(pandas.DataFrame(map(row, records())))


def memray_numbers(path, packages):
    return memray_frame(path, packages, with_lines=False)


def stream(path, table):
    import mp_profiler, pyarrow  # noqa: E401

    batches = pyarrow.RecordBatchReader.from_stream
    return lambda: sum(map(len, batches(getattr(mp_profiler.open(path), table)())))


def fleet(pattern, workers):
    import distributed, mp_profiler.dask  # noqa: E401

    def work():
        opened = mp_profiler.dask.open(pattern)
        opened.totals().compute()
        return sum(family.events for family in opened.families)

    client = distributed.Client(
        n_workers=int(workers), threads_per_worker=1, dashboard_address=None
    )
    client.run(lambda: __import__("mp_profiler.dask") and None)
    work.client = client
    return work


if __name__ == "__main__":
    work = globals()[sys.argv[1]](*sys.argv[2:])
    began = time.perf_counter()
    print(work(), time.perf_counter() - began)
