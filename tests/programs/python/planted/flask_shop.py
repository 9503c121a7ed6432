"""A Flask application with a sawtooth cache, a bounded one, late imports and an optional leak."""
import functools
import importlib

from flask import Flask, request

application = Flask(__name__)
pages, audit = {}, []


def render(name, count):
    return [f"{name} {i}".ljust(200) for i in range(count)]


@functools.lru_cache(maxsize=30)
def product(number):
    return render(number, 100)


@application.route("/<int:number>")
def show(number):
    if len(pages) >= int(request.args["pages"]):
        pages.clear()
    pages[number] = render(request.path, 150) + product(number % 100)
    if "module" in request.args:
        importlib.import_module(request.args["module"])
    if "audit" in request.args:
        audit.append(render(request.url, int(request.args["audit"])))  # planted
    return "ok"
