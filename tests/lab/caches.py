"""Caches that are HTTP services: nginx's WebDAV, verdaccio and docker-registry."""

import json
import os
import socket
import subprocess
from pathlib import Path

from . import system
from .lab import ALLOWED, BUILD, Lab

TOOLS = Path(os.environ.get("TOOLS_DIR", BUILD / "tools"))
DAV_MODULE = Path("usr/lib/nginx/modules/ngx_http_dav_ext_module.so")

NGINX = """
load_module {module};
daemon off; master_process off; user root; pid {home}/pid; error_log {home}/errors;
events {{}}
http {{
    access_log off;
    client_body_temp_path {home}/temp; proxy_temp_path {home}/temp;
    fastcgi_temp_path {home}/temp; uwsgi_temp_path {home}/temp; scgi_temp_path {home}/temp;
    ssl_certificate {certificate}; ssl_certificate_key {certificate};
    ssl_protocols TLSv1.2 TLSv1.3;
    {servers}
}}
"""

# Below remote/ it fetches from the lab's web server, and keeps a copy of whatever that answers.
WEBDAV = """
server {{
    listen {plain}; listen {secure} ssl http2;
    root {root}; access_log {root}.log; autoindex on; client_max_body_size 0;
    dav_methods PUT DELETE MKCOL COPY MOVE; dav_ext_methods PROPFIND OPTIONS;
    create_full_put_path on;
    location ~ /remote/.*[^/]$ {{ try_files $uri @fetch; }}
    location @fetch {{ rewrite ^ /index.html break; proxy_pass http://127.0.0.1;
                       proxy_store $document_root$request_uri; }}
}}
"""


def unpacked(tool: str, program: str) -> list[str]:
    """The command for a program that tests/tests.mk has unpacked, or that is installed."""
    top = TOOLS / tool
    libraries = ":".join(str(path) for path in top.glob("usr/lib/*-linux-gnu"))
    search = f"{top}/usr/sbin:{top}/usr/bin:{os.environ['PATH']}"
    return ["env", f"LD_LIBRARY_PATH={libraries}", f"PATH={search}", program]


def start(lab: Lab, port: int, *command: object) -> subprocess.Popen[bytes]:
    """Starts a server on the servers' side, and waits until it listens."""

    def listens() -> bool:
        assert daemon.poll() is None, f"{command} has ended"
        with socket.socket() as sock:
            return sock.connect_ex((ALLOWED, port)) == 0

    with system.in_network(lab.server_network):
        daemon = lab.start_daemon(*command)
    system.wait_for(listens, 3 * system.PATIENCE)
    return daemon


def start_nginx(lab: Lab, port: int, servers: str) -> None:
    home = lab.dir / f"nginx-{len(lab.daemons)}"
    home.mkdir()
    module = TOOLS / "nginx" / DAV_MODULE
    module = module if module.exists() else "/" / DAV_MODULE
    text = NGINX.format(module=module, home=home, certificate=lab.certificate, servers=servers)
    (home / "nginx.conf").write_text(text)
    start(lab, port, *unpacked("nginx", "nginx"), "-e", home / "errors", "-c", home / "nginx.conf")


class WebDav:
    PLAIN, SECURE = 8100, 8143

    def __init__(self, lab: Lab) -> None:
        self.root = lab.dir / "webdav"
        self.root.mkdir()
        text = WEBDAV.format(plain=self.PLAIN, secure=self.SECURE, root=self.root)
        start_nginx(lab, self.PLAIN, text)


def start_verdaccio(lab: Lab, port: int, publishers: str = "$all") -> None:
    config = lab.dir / f"verdaccio-{port}.json"
    settings = {
        "storage": str(lab.dir / f"verdaccio-{port}"),
        "auth": {"htpasswd": {"file": str(lab.dir / f"verdaccio-{port}.users")}},
        "listen": f"https://0.0.0.0:{port}",
        "https": {"key": str(lab.certificate), "cert": str(lab.certificate)},
        "packages": {"**": {"access": "$all", "publish": publishers, "unpublish": "$all"}},
        "log": {"type": "stdout", "level": "fatal"},
    }
    config.write_text(json.dumps(settings))
    start(lab, port, "node", TOOLS / "verdaccio/node_modules/.bin/verdaccio", "-c", config)


def start_registry(lab: Lab, port: int) -> None:
    config = lab.dir / "registry.json"
    tls = {"certificate": str(lab.certificate), "key": str(lab.certificate)}
    settings = {
        "version": 0.1,
        "log": {"level": "error", "accesslog": {"disabled": True}},
        "storage": {"filesystem": {"rootdirectory": str(lab.dir / "registry")}},
        "http": {"addr": f":{port}", "secret": "made up", "tls": tls},
    }
    config.write_text(json.dumps(settings))
    start(lab, port, *unpacked("registry", "docker-registry"), "serve", config)
