"""A capture as JSON values: its streams, its missing streams, then its events in order.

Numbers are as the spec gives them, ids are resolved, and whatever is 0 or empty is left out.
"""
from typing import Iterator

from .events import TYPES, Event
from .payloads import Definitions, Fields, FrameKind, Source
from .salvage import Capture

Object = dict[str, object]


def decoded(text: bytes) -> str:
    return text.decode("utf-8", "surrogateescape")


def compact(**values: object) -> Object:
    return {name: value for name, value in values.items() if value}


def describe_fields(fields: Fields) -> Object:
    texts = {name: decoded(text) for name, text in fields.texts.items()}
    return compact(**fields.numbers, **texts, arguments=list(map(decoded, fields.arguments)))


def describe_source(source: Source) -> Object:
    return compact(function=decoded(source.function), file=decoded(source.file), line=source.line)


def describe_frame(capture: Capture, tables: Definitions, id: int) -> Object:
    kind, first, second, third = tables.frames.get(id, (0, 0, 0, 0))
    if kind in (FrameKind.NATIVE, FrameKind.INTERPRETER):
        module = tables.modules.get(first)
        if not module:
            return compact(kind=kind, address=second)
        sources = list(map(describe_source, capture.sources(module, second)))
        return compact(kind=kind, module=decoded(module.path), address=second, sources=sources)
    if kind in (FrameKind.PYTHON, FrameKind.NAMED):
        source = Source(tables.strings.get(first, b""), tables.strings.get(second, b""), third)
        return compact(kind=kind, sources=[describe_source(source)])
    return {"kind": kind} if kind == FrameKind.CUT else {}


def describe_stack(capture: Capture, tables: Definitions, id: int) -> list[Object]:
    """The frames, innermost first. An empty one is unknown, or stands for an undefined stack."""
    frames = []
    while id:
        id, frame = tables.stacks.get(id, (0, 0))
        frames.append(describe_frame(capture, tables, frame))
    return frames


def describe_event(capture: Capture, number: int, event: Event) -> Object:
    tables = capture.streams[number - 1].definitions
    name, listed = TYPES[event.type]
    values = {key: getattr(event, key) for key in ["kind", *listed.split()]}
    values["text"] = decoded(tables.strings.get(values.get("text", 0), b""))
    values["frames"] = describe_stack(capture, tables, values.get("stack", 0))
    return compact(event=name, stream=number, time=event.time, thread=event.thread, **values)


def dump(capture: Capture) -> Iterator[Object]:
    for stream in capture.streams:
        end = describe_fields(stream.end) if stream.end else "cut"
        yield {"id": stream.id, **describe_fields(stream.info), "end": end}
    for missing in sorted(capture.missing):
        yield {"missing": missing.streams, "witness": missing.witness}
    for number, event in capture.events():
        if event.type in TYPES:
            yield describe_event(capture, number, event)
