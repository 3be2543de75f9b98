# SPDX-License-Identifier: GPL-2.0-only OR MIT
"""
Other programs that end TLS, read each request, and forward it over TLS that they have verified.
None of them keeps a log or a cache.
"""

import contextlib
import shutil
import socket
from pathlib import Path

from lab.caches import TOOLS, unpacked
from lab.lab import ALLOWED
from lab.system import wait_for

from .rig import LOCAL, NAME, PINNED, background

HAPROXY_PORT, SQUID_PORT, MITMPROXY_PORT = 7443, 7444, 7445

HAPROXY = """
global
    nbthread 1
    maxconn 1000
defaults
    mode http
    timeout connect 1m
    timeout client 1m
    timeout server 1m
frontend clients
    bind {address} ssl crt {own} alpn h2,http/1.1
    http-request deny unless {{ method GET HEAD }} {{ path_beg /cache/ }}
    use_backend http2 if {{ ssl_fc_alpn -m str h2 }}
    default_backend http1
backend http1
    server origin {origin} alpn http/1.1
backend http2
    server origin {origin} alpn h2
"""

# It leaves root, and wants a port for ordinary clients even if none comes.
SQUID = """
http_port {local}:7446
https_port {address} intercept ssl-bump tls-cert={own} generate-host-certificates=on
sslcrtd_program {top}/usr/lib/squid/security_file_certgen
tls_outgoing_options cafile={trusted} default-ca=off
acl hello at_step SslBump1
ssl_bump peek hello
ssl_bump bump all
acl tunnel method CONNECT
acl reads method GET HEAD
acl cached urlpath_regex ^/cache/
http_access allow tunnel
http_access allow reads cached
http_access deny all
cache deny all
cache_mem 0
sslproxy_session_cache_size 0
access_log none
cache_log /dev/null
pid_filename none
netdb_filename none
pinger_enable off
cache_effective_user nobody
visible_hostname proxy.test
shutdown_lifetime 0 seconds
max_filedescriptors 1024
mime_table /dev/null
icon_directory {top}/usr/share/squid/icons
error_directory {top}/usr/share/squid-langpack/templates
unlinkd_program {top}/usr/lib/squid/unlinkd
"""

# Squid asks the kernel where a connection was going, so its clients have to be redirected.
TO_SQUID = f"""table inet bench {{ chain out {{
    type nat hook output priority -100;
    meta skuid 0 ip daddr {ALLOWED} tcp dport 443 redirect to :{SQUID_PORT};
}}; }}"""


def listens(port: int) -> bool:
    """Without connecting, which Squid would complain of."""
    address = f"{socket.inet_aton(LOCAL)[::-1].hex()}:{port:04x} 00000000:0000".upper()
    return address in Path("/proc/net/tcp").read_text()


def start(stack: contextlib.ExitStack, port: int, *command: object) -> int:
    """Gives its process. The machine's settings for OpenSSL could give it a slower key exchange."""
    process = stack.enter_context(background(*PINNED, "env", "OPENSSL_CONF=/dev/null", *command))
    wait_for(lambda: process.poll() is not None or listens(port))
    assert process.poll() is None, f"{command} has ended"
    return process.pid


def haproxy(stack: contextlib.ExitStack, own: Path, trusted: Path) -> int:
    origin = f"{ALLOWED}:443 ssl verify required ca-file {trusted} sni str({NAME})"
    text = HAPROXY.format(address=f"{LOCAL}:{HAPROXY_PORT}", own=own, origin=origin)
    Path("haproxy.conf").write_text(text)
    return start(stack, HAPROXY_PORT, *unpacked("proxies", "haproxy"), "-db", "-f", "haproxy.conf")


def squid(stack: contextlib.ExitStack, own: Path, trusted: Path) -> int:
    top = Path("squid").resolve()  # as its user may not be able to reach the build directory
    for part in ("lib/squid", "share/squid/icons", "share/squid-langpack/templates"):
        shutil.copytree(TOOLS / "proxies/usr" / part, top / "usr" / part, symlinks=True)
    address = f"{LOCAL}:{SQUID_PORT}"
    text = SQUID.format(local=LOCAL, address=address, own=own, trusted=trusted, top=top)
    Path("squid.conf").write_text(text)
    return start(stack, SQUID_PORT, *unpacked("proxies", "squid"), "-N", "-f", "squid.conf")


def mitmproxy(stack: contextlib.ExitStack, own: Path, trusted: Path) -> int:
    """Its certificates have the key of its CA, which would be RSA if it made one itself."""
    shutil.copy(own, "mitmproxy-ca.pem")
    settings = ["confdir=.", f"ssl_verify_upstream_trusted_ca={trusted}", "stream_large_bodies=64k"]
    options = f"-q --mode reverse:https://{NAME} --listen-host {LOCAL} -p {MITMPROXY_PORT}".split()
    return start(stack, MITMPROXY_PORT, "mitmdump", *options, *(f"--set={s}" for s in settings))
