"""A Flask server that remembers every request. It prints its port, and serves until a signal."""
import signal
import sys

from flask import Flask, request
from werkzeug.serving import make_server

app = Flask(__name__)
audit = []


@app.route("/<int:count>")
def search(count):
    page = [f"result {i} for {request.path}".ljust(300) for i in range(count)]
    hits = [f"{request.remote_addr} saw {result}" for result in page]  # planted
    audit.append(hits)
    return str(sys.getsizeof(hits) + sum(map(sys.getsizeof, hits)))


signal.signal(signal.SIGINT, signal.default_int_handler)
server = make_server("127.0.0.1", 0, app, threaded=True)
print(server.server_port, flush=True)
server.serve_forever()
