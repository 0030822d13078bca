"""Each kind of location, against real folders, archives and servers."""

import base64
import errno
import os
import pickle
import shutil
import stat
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from hiczarr.errors import DamageError, InputError, StoreError
from hiczarr.store.addresses import locate, split_reference
from hiczarr.store.credentials import redact


@pytest.fixture(params=["folder", "bucket"])
def writable(request, tmp_path):
    return locate(
        tmp_path / "s" if request.param == "folder" else request.getfixturevalue("bucket")
    )


def test_a_file_is_written_once(writable):
    assert writable.get("a/b") is None
    assert writable.size("a/b") is None
    assert writable.create("a/b", b"first")
    assert not writable.create("a/b", b"second")
    assert writable.get("a/b") == b"first"
    assert [(file.key, file.size) for file in writable.list("a")] == [("a/b", 5)]
    writable.delete(["a/b"])
    assert list(writable.list()) == []


def test_a_race_for_one_key_has_one_winner(writable):
    for key in map(str, range(10)):
        with ThreadPoolExecutor(8) as pool:
            wins = list(pool.map(writable.create, [key] * 8, [bytes([n]) * 999 for n in range(8)]))
        assert sum(wins) == 1
        assert writable.get(key) == bytes([wins.index(True)]) * 999


def test_awkward_names_are_listed_as_written(writable):
    keys = {"c/a b.cool", "c/lib1%2FAAC.cool", "c/é+~#,=.cool"}
    for key in keys:
        writable.create(key, key.encode())
    assert {file.key for file in writable.list("c")} == keys
    assert all(writable.get(key) == key.encode() for key in keys)


def test_an_oversized_file_is_refused_unread(writable):
    writable.create("big", bytes(100))
    with pytest.raises(DamageError, match="100 bytes where at most 10"):
        writable.get("big", 10)


@pytest.mark.parametrize("key", ["../x", "/x", "a//b", "a/./b", "a\\b", "a/../../x"])
def test_keys_stay_inside_the_store(writable, key):
    with pytest.raises(DamageError, match="not a path inside"):
        writable.get(key)


def test_links_and_pipes_in_a_folder_are_refused(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("private")
    (tmp_path / "s").mkdir()
    (tmp_path / "s/file").symlink_to(tmp_path / "outside/file")
    (tmp_path / "s/folder").symlink_to(tmp_path / "outside")
    os.mkfifo(tmp_path / "s/pipe")
    folder = locate(tmp_path / "s")
    for key in ("file", "folder/file", "pipe"):
        with pytest.raises(DamageError, match=key):
            folder.get(key)
    with pytest.raises(DamageError):
        folder.create("folder/new", b"")
    with pytest.raises(DamageError):
        folder.delete(["folder/file"])
    assert os.listdir(tmp_path / "outside") == ["file"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("umask", "root", "file", "folder"),
    [(0o022, 0o755, 0o644, 0o755), (0o077, 0o700, 0o600, 0o700), (0o022, 0o775, 0o664, 0o775)],
)
def test_files_follow_the_umask_and_the_group_of_the_folder(tmp_path, umask, root, file, folder):
    group = 4242 if os.geteuid() == 0 else os.getgroups()[-1]
    os.chown(tmp_path, -1, group)
    tmp_path.chmod(root)
    before = os.umask(umask)
    try:
        locate(tmp_path).create("a/b", b"")
    finally:
        os.umask(before)
    for path, mode in ((tmp_path / "a/b", file), (tmp_path / "a", folder)):
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) == (mode, group)


@pytest.mark.parametrize("nested", [True, False])
def test_a_zip_is_read_with_or_without_a_top_folder(tmp_path, website, nested):
    for key in ("zarr.json", "log/zarr.json"):
        locate(tmp_path / "in/s.zarr").create(key, key.encode())
    shutil.make_archive(tmp_path / "s", "zip", tmp_path / ("in" if nested else "in/s.zarr"))
    for archive in (locate(tmp_path / "s.zip"), locate(f"{website.url}/s.zip")):
        assert archive.get("log/zarr.json") == b"log/zarr.json"
        assert archive.get("absent") is None
        with pytest.raises(StoreError, match="read-only"):
            archive.create("new", b"")


def test_a_zip_of_two_stores_is_refused(tmp_path):
    for key in ("a.zarr/zarr.json", "bb.zarr/zarr.json"):
        locate(tmp_path / "in").create(key, b"")
    shutil.make_archive(tmp_path / "s", "zip", tmp_path / "in")
    with pytest.raises(StoreError, match="one whole store"):
        locate(tmp_path / "s.zip").get("zarr.json")


def test_a_worker_fetches_a_remote_zip_once(tmp_path, website):
    locate(tmp_path / "in").create("zarr.json", b"root")
    shutil.make_archive(tmp_path / "my model", "zip", tmp_path / "in")
    asked = []
    website.trouble = asked.append
    sent = pickle.dumps(locate(f"{website.url}/my%20model.zip?key=x"))
    assert [pickle.loads(sent).get("zarr.json") for _ in range(3)] == [b"root"] * 3
    assert asked == ["/my%20model.zip?key=x"]


@pytest.mark.parametrize("address", ["ftp://host/s", "s3://", "http://[::1/s"])
def test_a_bad_address_is_named(address):
    with pytest.raises(InputError):
        locate(address)


def test_half_a_zip_is_named(tmp_path):
    (tmp_path / "s.zip").write_bytes(b"PK\x03\x04 and then it stops")
    with pytest.raises(DamageError, match="not a whole zip"):
        locate(tmp_path / "s.zip").get("zarr.json")


def test_transient_errors_are_retried(tmp_path, website):
    (tmp_path / "file").write_bytes(b"content")
    asked = Counter()
    website.trouble = lambda path: asked.update([path]) or (503 if asked[path] < 3 else None)
    assert locate(website.url).get("file") == b"content"
    assert asked["/file"] == 3


@pytest.mark.parametrize("status", [400, 401, 403])
def test_a_refusal_is_not_absence_and_shows_no_secret(website, status):
    website.trouble = lambda path: status
    site = locate(website.url.replace("//", "//ann:hunter2@") + "/s?token=abc123")
    for ask in (site.get, site.size):
        with pytest.raises(StoreError, match=str(status)) as caught:
            ask("file")
        assert "hunter2" not in str(caught.value)
        assert "abc123" not in str(caught.value)
    assert website.logins == {f"Basic {base64.b64encode(b'ann:hunter2').decode()}"}


def test_wrong_keys_are_not_an_empty_bucket(bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
    with pytest.raises(StoreError, match="403") as caught:
        locate(bucket).get("zarr.json")
    assert "dummy-key" not in str(caught.value)


def test_keys_in_a_bucket_url_are_refused():
    with pytest.raises(InputError, match="AWS_ACCESS_KEY_ID") as caught:
        locate("s3://key:sec/ret@bucket/store")
    assert "sec/ret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("--reference=https://u:p@host/a.zarr@v1", "--reference=https://host/a.zarr@v1"),
        ("https://u:p@ss@host:8/a?sig=x@v1", "https://host:8/a@v1"),
        ("http://host:8/a.zarr@v1", "http://host:8/a.zarr@v1"),
        ("http://host:8/a@b/c.zarr", "http://host:8/a@b/c.zarr"),
        ("https://host/a?user=me@lab.org&key=x@v1", "https://host/a@v1"),
        ("https://host/a?user=me@lab.org&key=x", "https://host/a"),
        ("http://[::1]:8/a@v1", "http://[::1]:8/a@v1"),
        ("plain/path@v1?", "plain/path@v1?"),
    ],
)
def test_redact(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("atlas.zarr@v1", ("atlas.zarr", "v1")),
        ("home/me@lab/atlas.zarr", ("home/me@lab/atlas.zarr", None)),
        ("https://host/a?user=me@lab&key=x", ("https://host/a?user=me@lab&key=x", None)),
        ("s3://bucket@v1", ("s3://bucket", "v1")),
        ("https://u:p@host", ("https://u:p@host", None)),
        ("https://u:p@host/a.zip@v1", ("https://u:p@host/a.zip", "v1")),
    ],
)
def test_split_reference(text, parts):
    assert split_reference(text) == parts


def test_a_group_that_a_container_lacks_does_not_stop_a_write(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EINVAL, "Invalid argument")

    os.chown(tmp_path, -1, 4242 if os.geteuid() == 0 else os.getgroups()[-1])
    monkeypatch.setattr(os, "chown", refuse)
    assert locate(tmp_path).create("a/b", b"data")
    assert (tmp_path / "a/b").read_bytes() == b"data"


INTERRUPTED_WRITER = """
import sys, threading
from hiczarr.store.addresses import locate
from hiczarr.store.draft import Draft

start = threading.Thread.start
def start_then_interrupt(thread):
    start(thread)
    raise KeyboardInterrupt
threading.Thread.start = start_then_interrupt
draft = Draft(locate(sys.argv[1]), "run")
try:
    draft.write_file("file", b"")
except KeyboardInterrupt:
    sys.exit(130)
"""


def test_ctrl_c_while_a_writer_thread_starts_does_not_hang(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_WRITER, tmp_path]
    assert subprocess.run(command, timeout=60).returncode == 130
