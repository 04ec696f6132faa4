"""The real download clients, against a server on this machine."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest
from kagglehub import kaggle_cache_resolver
from kagglesdk import kaggle_env

import brainlib as bl
from brainlib.data import fetch, read_dataset
from brainlib.data.datasets import data_root


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.send_response(self.server.status)
        content = self.server.files.get(self.path, self.server.archive)
        self.send_header("Content-Type", "application/zip")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path, shrink):
    with ThreadingHTTPServer(("127.0.0.1", 0), Publisher) as running:
        running.requests, running.status, running.archive = [], 200, b""
        running.files = {}
        url = running.url = f"http://127.0.0.1:{running.server_port}"
        shrink("figshare", images=2, download=f"{url}/article")
        shrink("br35h", images=2)
        for environment in kaggle_env.KaggleEnv:
            monkeypatch.setitem(kaggle_env._env_to_endpoint, environment, url)
        monkeypatch.setenv("KAGGLE_CONFIG_DIR", str(tmp_path))
        monkeypatch.setenv("KAGGLEHUB_CACHE", str(tmp_path / "kagglehub"))
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def article(server, mat):
    """Figshare's list of an article's files, and the files."""
    parts = {f"part{n}.zip": zipped({f"{n}.mat": mat(n, f"10{n}")}) for n in (1, 2)}
    files = []
    for name, content in (parts | {"README.txt": b"about"}).items():
        server.files[f"/{name}"] = content
        checksum = hashlib.md5(content).hexdigest()
        files += [{"name": name, "download_url": f"{server.url}/{name}", "computed_md5": checksum}]
    server.files["/article"] = json.dumps({"files": files}).encode()


def test_figshare_s_archives_are_fetched_once(server, article):
    fetch(["figshare"])
    fetch(["figshare"])
    assert bl.load_dataset("figshare").labels.tolist() == ["meningioma", "glioma"]
    assert len(server.requests) == 4


def test_a_sound_archive_that_is_not_the_publisher_s_is_refused(server, article, mat):
    server.files["/part2.zip"] = zipped({"2.mat": mat(3, "102")})
    with pytest.raises(bl.DataError, match="MD5"):
        fetch(["figshare"])
    assert not (data_root() / "figshare").exists()


def test_a_set_that_a_kaggle_notebook_mounts_is_found(server, jpeg, monkeypatch, tmp_path):
    for name, shade in {"yes/y0.jpg": 0, "no/no0.jpg": 60}.items():
        (path := tmp_path / "input/mounted" / name).parent.mkdir(parents=True)
        path.write_bytes(jpeg(shade))
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")
    monkeypatch.setenv("KAGGLE_DATA_PROXY_URL", server.url)
    monkeypatch.setenv("KAGGLE_CACHE_MOUNT_FOLDER", str(tmp_path / "input"))
    with mock.patch.object(kaggle_cache_resolver, "KaggleJwtClient") as client:
        client().post.return_value = {"mountSlug": "mounted"}
        fetch(["br35h"])
    assert len(read_dataset("br35h")) == 2 and not server.requests


def test_kaggle_is_asked_for_the_pinned_version(server, jpeg):
    server.archive = zipped({"yes/y0.jpg": jpeg(0), "no/no0.jpg": jpeg(60)})
    fetch(["br35h"])
    assert len(read_dataset("br35h")) == 2
    request = json.loads(server.requests[-1])
    assert (request["ownerSlug"], request["datasetVersionNumber"]) == ("ahmedhamada0", 12)


@pytest.mark.parametrize("name", ["figshare", "br35h"])
@pytest.mark.parametrize(
    ("status", "archive"), [(404, b""), (200, b"a login page"), (200, zipped({"a.txt": "a"}))]
)
def test_a_bad_download_leaves_no_data_set(server, name, status, archive):
    server.status, server.archive = status, archive
    with pytest.raises(bl.DataError, match="download it from"):
        fetch([name])
    assert not (data_root() / name).exists()


def test_an_unknown_name_is_refused_before_any_download(server):
    with pytest.raises(bl.DataError, match="'figshar'"):
        fetch(["figshare", "figshar"])
    assert not server.requests
