"""
The lab takes over the process that makes it: new mount and network namespaces, an /etc and a /run
of its own, its own bpffs and cgroup. A second network namespace, one veth away, holds the servers.
"""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from . import dns, servers, system
from .system import mount, sh

CLIENT, CLIENT6 = "192.0.2.1", "2001:db8::1"
RESOLVER, RESOLVER6, SCRIPTED = "192.0.2.53", "2001:db8::53", "192.0.2.54"
ALLOWED, ALLOWED6 = "192.0.2.10", "2001:db8::10"  # a.test, and other tenants
UNLISTED, UNLISTED6 = "192.0.2.20", "2001:db8::20"  # bad.test
PROXY, PROXY_PORT, PROXY_LOGIN = "192.0.2.30", 3128, "ci:sesame"
FARM, FARM6 = "198.51.100.0/24", "2001:db8:3::/64"  # the servers answer on all of these
ECHO_PORTS = (22, 853, 5432)
SINK_PORT = 9
UDP_PORT = 123

HOSTS = {
    "a.test": (ALLOWED, ALLOWED6),
    "tenant.test": (ALLOWED, ALLOWED6),
    "packages.example.test": (ALLOWED, ALLOWED6),
    "git.example.test": (ALLOWED, ALLOWED6),
    "db.test": (ALLOWED,),
    "db.other.svc.cluster.test": (ALLOWED,),
    "bad.test": (UNLISTED, UNLISTED6),
    "chatbot.example.test": (UNLISTED, UNLISTED6),
    "service.test": ("203.0.113.10",),
    "proxy.test": (PROXY,),
    "c.cdn.test": ("198.51.100.3",),
    "rebind.test": ("127.0.0.1", "::1"),
}

BUILD = Path(os.environ.get("PORTCULLIS_BUILD", Path(__file__).parents[2] / "build")).resolve()


class Lab:
    def __init__(self) -> None:
        for name in list(os.environ):
            if name.startswith(("SUDO_", "PORTCULLIS_FILE")) or name.lower().endswith("_proxy"):
                del os.environ[name]
        self.daemons: list[subprocess.Popen[bytes]] = []
        self.enter()
        self.make_network()
        self.start_servers()

    def enter(self) -> None:
        system.check(system.libc.unshare(system.CLONE_NEWNS))
        mount("none", "/", flags=system.MS_REC | system.MS_PRIVATE)
        self.dir = Path(tempfile.mkdtemp(prefix="portcullis-lab-"))
        mount("lab", self.dir, "tmpfs", options="mode=755")
        for name in ("etc", "etc-work", "bin", "www"):
            (self.dir / name).mkdir()
        layers = f"lowerdir=/etc,upperdir={self.dir}/etc,workdir={self.dir}/etc-work"
        mount("lab", "/etc", "overlay", options=layers)
        mount("lab", "/run", "tmpfs", options="mode=755,size=256m")
        mount("lab", "/sys/fs/bpf", "bpf", options="mode=700")
        self.write_etc("nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
        self.reset_names()

        # A copy, since other users may not be able to reach the build directory.
        shutil.copy(BUILD / "portcullis", self.dir / "bin")
        os.environ["PATH"] = f"{self.dir}/bin:/usr/sbin:/usr/bin:/sbin:/bin:{os.environ['PATH']}"
        os.environ["PORTCULLIS_STATE_DIR"] = str(self.dir / "state")

        self.home_cgroup = system.own_cgroup()
        self.cgroup = self.home_cgroup / self.dir.name.replace("portcullis-", "")
        self.cgroup.mkdir()
        system.join_cgroup(self.cgroup)

    def write_etc(self, name: str, text: str) -> None:
        path = Path("/etc") / name
        path.unlink(missing_ok=True)  # it may be a link to a file that is not the lab's
        path.write_text(text)

    def reset_names(self) -> None:
        self.write_etc("resolv.conf", f"nameserver {RESOLVER}\nsearch .\n")
        self.write_etc("hosts", f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost\n")

    def enter_client_network(self) -> None:
        system.new_network()

    def make_network(self) -> None:
        self.server_network = system.new_network()
        Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
        self.enter_client_network()
        Path("/proc/sys/net/ipv6/conf/default/accept_dad").write_text("0")
        peer = f"/proc/{os.getpid()}/fd/{self.server_network}"
        self.ip(
            f"link add lab0 type veth peer name lab0 netns {peer}",
            *self.interface([CLIENT, CLIENT6]),
            f"route add {FARM} via {ALLOWED}",
            f"route add {FARM6} via {ALLOWED6}",
        )
        addresses = [ALLOWED, UNLISTED, PROXY, RESOLVER, SCRIPTED, ALLOWED6, UNLISTED6, RESOLVER6]
        with system.in_network(self.server_network):
            self.ip(
                *self.interface(addresses), *(f"route add local {n} dev lo" for n in (FARM, FARM6))
            )

    @staticmethod
    def interface(addresses: list[str]) -> list[str]:
        return ["link set lo up", "link set lab0 up"] + [
            f"addr add {a}/64 dev lab0 nodad" if ":" in a else f"addr add {a}/24 dev lab0"
            for a in addresses
        ]

    @staticmethod
    def ip(*commands: str) -> None:
        sh("ip", "-batch", "-", input="\n".join(commands) + "\n")

    def make_certificate(self) -> None:
        self.certificate = self.dir / "certificate.pem"
        names = ",".join(f"DNS:{name}" for name in HOSTS)
        key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes".split()
        files = ["-keyout", self.certificate, "-out", self.certificate]
        subject = ["-subj", "/CN=portcullis lab", "-addext", f"subjectAltName={names}"]
        sh("openssl", "req", "-x509", *key, *files, *subject)
        self.certificate.chmod(0o644)
        for variable in ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "PIP_CERT"):
            os.environ[variable] = str(self.certificate)

    def start_servers(self) -> None:
        self.make_certificate()
        (self.dir / "www/index.html").write_text("hello from the lab\n")
        self.web = servers.Web(self.dir / "www", self.certificate)
        self.sunk = bytearray()
        with system.in_network(self.server_network):
            self.wire = servers.Wire("lab0")
            self.scripted = servers.ScriptedResolver(SCRIPTED)
            for port in (80, 8080):
                servers.serve_tcp("::", port, self.web.plain)
            servers.serve_tcp("::", 443, self.web.secure)
            servers.serve_tcp("::", SINK_PORT, self.sink)
            for port in ECHO_PORTS:
                servers.serve_tcp("::", port, servers.echo)
            for host in (ALLOWED, ALLOWED6, UNLISTED, UNLISTED6):
                servers.serve_udp(host, UDP_PORT, lambda data: [data])
            self.dns_log = self.dir / "dns.log"
            self.start_dnsmasq(self.dns_log, f"--listen-address={RESOLVER},{RESOLVER6}")
        system.wait_for(lambda: self.resolver_is_up(RESOLVER))

    def sink(self, client: socket.socket) -> None:
        while data := client.recv(65536):
            self.sunk += data

    def start_daemon(self, *command: object) -> subprocess.Popen[bytes]:
        words = [str(word) for word in command]
        self.daemons.append(subprocess.Popen(words, stdin=subprocess.DEVNULL))
        return self.daemons[-1]

    def start_dnsmasq(self, log: Path, *options: str) -> subprocess.Popen[bytes]:
        return self.start_daemon(
            *"dnsmasq --keep-in-foreground --conf-file=/dev/null --pid-file= --user=root".split(),
            *"--no-resolv --no-hosts --bind-interfaces --local=/#/ --local-ttl=60".split(),
            *(f"--host-record={name},{','.join(addresses)}" for name, addresses in HOSTS.items()),
            *(f"--host-record=big.test,198.51.100.{n}" for n in range(100, 200)),
            *(f"--address=/wild.test/{address}" for address in (ALLOWED, ALLOWED6)),
            "--cname=alias.test,b.cdn.test",
            "--cname=b.cdn.test,c.cdn.test",
            "--txt-record=a.test,orders",
            "--srv-host=_http._tcp.a.test,c.cdn.test,80",
            "--log-queries",
            f"--log-facility={log}",
            *options,
        )

    @staticmethod
    def resolver_is_up(host: str, port: int = 53) -> bool:
        with socket.socket(type=socket.SOCK_DGRAM) as sock:
            sock.settimeout(1)
            try:
                sock.connect((host, port))
                sock.send(dns.question("a.test"))
                return bool(sock.recv(512))
            except OSError:
                return False

    def start_proxy(self) -> None:
        """Starts tinyproxy, which asks for a password."""
        config = self.dir / "tinyproxy.conf"
        login = PROXY_LOGIN.replace(":", " ")
        config.write_text(
            f"Port {PROXY_PORT}\nListen {PROXY}\nBasicAuth {login}\nLogLevel Critical\n"
            f'LogFile "{self.dir}/proxy.log"\n'
        )
        with system.in_network(self.server_network):
            self.start_daemon("tinyproxy", "-d", "-c", config)

        def is_up() -> bool:
            with socket.socket() as sock:
                return sock.connect_ex((PROXY, PROXY_PORT)) == 0

        system.wait_for(is_up)

    def publish_repository(self) -> None:
        """Makes https://git.example.test/project.git."""
        work, bare = self.dir / "project", self.dir / "www/project.git"
        if bare.exists():
            return
        author = ["-c", "user.name=lab", "-c", "user.email=lab@example.com"]
        sh("git", "init", "-q", work)
        (work / "README").write_text("a project\n")
        sh("git", "-C", work, "add", "README")
        sh("git", "-C", work, *author, "commit", "-qm", "Begin")
        sh("git", "clone", "-q", "--bare", work, bare)
        sh("git", "-C", bare, "update-server-info")

    def close(self) -> None:
        system.join_cgroup(self.home_cgroup)
        system.remove_cgroup(self.cgroup)
        for daemon in self.daemons:
            daemon.wait()
        system.unmount(self.dir)
        self.dir.rmdir()
