"""A web application that keeps a buffer for each request."""
import ctypes
import os

kept = []
keep_past_exit = ctypes.pythonapi.Py_IncRef
keep_past_exit.argtypes = [ctypes.py_object]
keep_past_exit(kept)


def application(environ, start_response):
    size = int(environ["QUERY_STRING"])
    body = bytes(size)  # the leak
    kept.append(body)
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [str(os.getpid()).encode()]
