"""A join on a key that is not unique triples a table, on Arrow's threads. Prints its size."""
import numpy
import pyarrow
import pyarrow.acero
import pyarrow.dataset
import resident

decoy, pool = numpy.ones(4_000_000), pyarrow.default_memory_pool()
shops = pyarrow.table({"shop": list(range(500)) * 3, "region": range(1500)})
sales = pyarrow.dataset.dataset("sales.parquet").to_table()  # second
in_pool, in_all = pool.bytes_allocated(), resident.now()
joined = sales.join(shops, "shop")  # planted
is_hooked = pool.backend_name != "jemalloc"
print(pool.max_memory() - in_pool if is_hooked else resident.peak() - in_all)
