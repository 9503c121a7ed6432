"""Writes sales.parquet, which takes 92 MiB once it is read."""
import numpy
import pyarrow
import pyarrow.parquet

numbers = numpy.arange(1_500_000)
columns = {f"price_{i}": (numbers % (50 + i)).astype(float) for i in range(7)}
table = pyarrow.table({"shop": numbers % 500, **columns})
pyarrow.parquet.write_table(table, "sales.parquet", row_group_size=100_000)
