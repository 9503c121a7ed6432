"""A reference reader of mp captures, made from format.md and events.md alone.

It shares no code with libfmt, so the tests can hold each against the other. It is written to be
read beside the spec, and keeps whole files in memory. The modules build on each other in order:

    wire      numbers, texts and hashes       format.md 1
    records   headers, and finding records    format.md 3, 8.1
    payloads  all payloads but EVENTS         format.md 4
    events    the EVENTS payload              events.md 2
    validity  verdict, rule and offset        format.md 7
    parity    tables and shards               format.md 9
    healing   what damage can be undone       format.md 10
    salvage   streams, losses and order       format.md 5, 8.2 to 8.4
    dump      all of it as JSON Lines

Run it from the root of the source tree: python3 -m spec.reader check|dump FILE...
"""
