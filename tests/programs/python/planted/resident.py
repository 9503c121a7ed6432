"""For memory that only the kernel can count."""
import re


def read(field):
    with open("/proc/self/status") as status:
        return int(re.search(rf"{field}:\s+(\d+) kB", status.read())[1]) << 10


def now():
    return read("VmRSS")


def peak():
    return read("VmHWM")
