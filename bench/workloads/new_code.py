"""Compiles and runs many pieces of code, each under a name of its own."""


def run_pieces(count):
    for number in range(count):
        source = f"def make_{number}():\n    return bytearray(1000)\nmake_{number}()"
        exec(compile(source, f"<piece {number}>", "exec"), {})
