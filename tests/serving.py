"""A client for the real server, on loopback, and a model to serve that can chat."""

import http.client
import json
from contextlib import closing

import tiny

CHAT_TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"


def chatty_checkpoint(folder):
    tiny.save(tiny.live("llama"), folder, bos=True)
    (folder / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    return folder


def send(server, path, body=None, headers=(), method=None):
    """A connection whose request has been sent. A header that is None is left out."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    all_headers = {"Authorization": f"Bearer {server.token}"} | dict(headers)
    data = json.dumps(body) if isinstance(body, dict) else body
    kept = {name: value for name, value in all_headers.items() if value is not None}
    connection.request(method or ("GET" if body is None else "POST"), path, data, kept)
    return connection


def fetch(server, path, body=None, **options):
    """The status, and the body as text."""
    with closing(send(server, path, body, **options)) as connection:
        response = connection.getresponse()
        return response.status, response.read().decode()


def lines(server, name, **body):
    status, text = fetch(server, f"/api/{name}", body)
    assert status == 200, text
    return [json.loads(line) for line in text.split("\n")[:-1]]


def call(server, name, **body):
    return lines(server, name, **body)[-1]


def status_of(server):
    return json.loads(fetch(server, "/api/status")[1])
