"""A server of git's smart protocol, over TLS."""

import base64
import functools
import http.server
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import servers
from .lab import Lab
from .system import in_network, sh

PORT = 9443
LOGIN = "x-access-token:job-token"
logins = {LOGIN}


@functools.cache
def repositories(lab: Lab) -> Path:
    """The directory whose repositories it serves, to whoever has a login. They can push too."""
    root = Path(tempfile.mkdtemp(dir=lab.dir))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            code = (self.headers["Authorization"] or "").removeprefix("Basic ")
            if base64.b64decode(code).decode() not in logins:
                self.wfile.write(b'HTTP/1.0 401 Who\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            env = {
                "GIT_PROJECT_ROOT": str(root),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers["Git-Protocol"] or "",
                "REMOTE_USER": "job",
                "REQUEST_METHOD": self.command,
                "CONTENT_TYPE": self.headers["Content-Type"] or "",
                "PATH_INFO": path,
                "QUERY_STRING": query,
            }
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            reply = subprocess.run(["git", "http-backend"], input=body, env=env, stdout=-1)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n" + reply.stdout)

        do_POST = do_GET

        def log_message(self, *_: Any) -> None:
            pass

    handler: Any = Handler

    def serve(client: socket.socket) -> None:
        with lab.web.tls.wrap_socket(client, server_side=True) as wrapped:
            handler(wrapped, wrapped.getpeername(), None)
            wrapped.unwrap()

    with in_network(lab.server_network):
        servers.serve_tcp("::", PORT, serve)
    return root


def commit(lab: Lab, name: str, files: Mapping[str, str | Path], anew: bool = False) -> str:
    """Commits files to a repository's main branch. A Path makes a symbolic link."""
    work = repositories(lab) / name
    if anew:
        shutil.rmtree(work, ignore_errors=True)
    sh("git", "init", "-qb", "main", work)
    sh("git", "-C", work, "config", "uploadpack.allowFilter", "true")
    for path, content in files.items():
        (work / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            (work / path).symlink_to(content)
        else:
            (work / path).write_text(content)
    sh("git", "-C", work, "add", ".")
    sh("git", "-C", work, *"-c user.name=lab -c user.email=a@example.com commit -qm x".split())
    return sh("git", "-C", work, "rev-parse", "HEAD").strip()
