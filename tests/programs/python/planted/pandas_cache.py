"""A cache keeps a copy of the table for each query. Prints the bytes of those copies."""
import pandas

sales = pandas.read_parquet("sales.parquet", columns=["shop", "price_0", "price_1"])
sales["label"] = pandas.Series(["retail customer", "wholesale customer"] * (len(sales) // 2))
cache = {}


def dearer_than(price):
    if price not in cache:
        cache[price] = sales[sales.price_0 > price]  # planted
    return cache[price].price_1.mean()


for price in range(30, 45):
    dearer_than(price)
print(sum(part.memory_usage(deep=True).sum() for part in cache.values()))
