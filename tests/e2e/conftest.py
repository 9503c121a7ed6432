import pytest

pytest.register_assert_rewrite("agreement", "harness", "hosts", "imports")


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
