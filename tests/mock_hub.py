"""A Hugging Face hub on the loopback address, with an empty cache of its own.

def test_it(checkpoint, tmp_path):
    with mock_hub.serving(tmp_path) as hub:
        commit = hub.push("lab/tiny", checkpoint)
        assert maslov.load("lab/tiny").provenance.commit == commit
"""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import huggingface_hub
import pytest
from huggingface_hub import constants

REPO = r"(?P<repo>[^/]+/[^/]+)"  # so every repo here has an owner
ROUTES = {
    "info": rf"/api/models/{REPO}(/revision/(?P<revision>.+))?",
    "tree": rf"/api/models/{REPO}/tree/(?P<revision>[^/]+)(/(?P<name>.+))?",
    "file": rf"/{REPO}/resolve/(?P<revision>[^/]+)/(?P<name>.+)",
}


class MockHub:
    def __init__(self):
        self.commits = {}  # for each repo and revision, its commit
        self.files = {}  # for each commit, the bytes of each file
        self.requests = []  # the method and path of each
        self.refusal = None  # a status and its headers, to give to every request
        self.file_refusal = None  # the same, for files alone, as with a gated model
        self.most_downloads = None  # after so many, it breaks off
        self.connection = "good"  # or "dropped", or "silent"
        self.closing = threading.Event()

    def push(self, repo, files, branch="main"):
        """Make a commit of a folder, or of a dict from names to bytes, and give its id."""
        if isinstance(files, Path):
            paths = [path for path in files.rglob("*") if path.is_file()]
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        commit = digest(f"commit {len(self.files)}".encode())
        self.files[commit] = dict(files)
        self.commits[repo, branch] = commit
        self.commits[repo, commit] = commit
        return commit

    @property
    def downloads(self):
        """The names of the files that were sent, in order."""
        matches = [re.fullmatch(ROUTES["file"], path) for method, path in self.requests if method == "GET"]
        return [unquote(match["name"]) for match in matches if match]

    def answer(self, path):
        """The status, headers and body."""
        if self.refusal:
            return *self.refusal, b""
        for route, pattern in ROUTES.items():
            if match := re.fullmatch(pattern, path):
                parts = {key: unquote(value) for key, value in match.groupdict().items() if value}
                return self._answer_route(route, **parts)
        return 404, {}, b""

    def _answer_route(self, route, repo, revision="main", name=None):
        if repo not in {known for known, _ in self.commits}:
            return 401, {"X-Error-Code": "RepoNotFound"}, b""
        if (repo, revision) not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        commit = self.commits[repo, revision]
        files = self.files[commit]
        if route == "info":
            siblings = [{"rfilename": file, "size": len(content)} for file, content in files.items()]
            return 200, {}, json.dumps({"id": repo, "sha": commit, "siblings": siblings}).encode()
        if route == "tree":
            inside = [file for file in files if name is None or file.startswith(f"{name}/")]
            tree = [{"type": "file", "path": one, "size": len(files[one]), "oid": digest(files[one])} for one in inside]
            return 200, {}, json.dumps(tree).encode()
        if self.file_refusal:
            return *self.file_refusal, b""
        if self.most_downloads is not None and len(self.downloads) > self.most_downloads:
            return 403, {"X-Error-Message": "it broke off"}, b""
        if name not in files:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{digest(files[name])}"'}, files[name]


def digest(content):
    return hashlib.sha1(content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server.hub
        path = urlsplit(self.path).path
        hub.requests.append((self.command, path))
        if hub.connection == "silent":
            hub.closing.wait()
        if hub.connection != "good":
            return
        status, headers, body = hub.answer(path)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(folder):
    """Within this, huggingface_hub asks only the mock, in this process and its children. The cache is in `folder`."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.hub = MockHub()
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "HF_HUB_CACHE": str(folder / "hub-cache"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
    }
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("HF_ENDPOINT", endpoint)
            patch.setattr(constants, "ENDPOINT", endpoint)
            file_url = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
            patch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", file_url)
            patch.setattr(huggingface_hub.hf_api.api, "endpoint", endpoint)
            # transformers keeps a client with the address that it first saw, which must not outlast the mock.
            patch.setattr("transformers.utils.hub._hf_api", None, raising=False)
            for name, value in settings.items():
                patch.setenv(name, str(value))
                patch.setattr(constants, name, value)
            yield server.hub
    finally:
        server.hub.closing.set()
        server.shutdown()
        server.server_close()
