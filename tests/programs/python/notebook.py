"""Runs the cells of a JSON list in a new Jupyter kernel, and prints what each put out, as JSON."""
import json
import sys

from jupyter_client import KernelManager

manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
try:
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(timeout=150)
    results = []
    for cell in json.load(sys.stdin):
        messages = []
        reply = client.execute_interactive(cell, output_hook=messages.append, timeout=150)
        outputs = {message["msg_type"]: message["content"] for message in messages}
        results.append({**outputs, "status": reply["content"]["status"]})
    print(json.dumps(results))
finally:
    manager.shutdown_kernel(now=True)
