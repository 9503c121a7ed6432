"""A module that fills a table as it is imported, and prints its bytes."""
import sys

table = [f"entry {number}" for number in range(250_000)]  # planted
print(sys.getsizeof(table) + sum(map(sys.getsizeof, table)))
