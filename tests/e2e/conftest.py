import os
import signal

import pytest

pytest.register_assert_rewrite("agreement", "harness", "hosts", "imports", "tables")

# Tests preload libraries of their own into the tools.
os.environ.setdefault("ASAN_OPTIONS", "verify_asan_link_order=0")

# A run in the background inherits these as ignored, and would pass that on to every program.
for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP, signal.SIGTSTP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
