"""A PostgreSQL server on the servers' side of the lab, which speaks only TLS."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import system
from .caches import TOOLS
from .lab import Lab
from .system import sh

NOBODY = 65534
PASSWORD = "made-up-for-the-owner"
SETTINGS = """
listen_addresses = '*'
unix_socket_directories = '.'
dynamic_shared_memory_type = mmap
ssl = on
log_statement = ddl
"""
ACCESS = """
local all,replication all trust
hostssl all all all scram-sha-256
hostssl replication all all scram-sha-256
"""


def programs(lab: Lab) -> Path:
    """It refuses to run as root, and no other user may be able to reach the build directory."""
    top = lab.dir / "postgres"
    if not top.exists():
        top.mkdir()
        system.mount(TOOLS / "postgres", top, flags=system.MS_BIND)
    found = [place.glob("usr/lib/postgresql/*/bin/postgres") for place in (top, Path("/"))]
    return next(program for each in found for program in sorted(each, reverse=True)).parent


class Postgres:
    """Its data is in the lab's tmpfs, or below `parent`."""

    def __init__(
        self, lab: Lab, port: int, primary: "Postgres | None" = None, parent: Path | None = None
    ) -> None:
        self.lab, self.port, self.programs = lab, port, programs(lab)
        self.home = Path(tempfile.mkdtemp(dir=parent or lab.dir))
        self.data, self.log = self.home / "data", self.home / "log"
        libraries = (lab.dir / "postgres").glob("usr/lib/*-linux-gnu")
        self.variables = {"LD_LIBRARY_PATH": ":".join(map(str, libraries))}
        os.chown(self.home, NOBODY, NOBODY)
        if primary:
            self.call(
                "pg_basebackup",
                "-h",
                primary.data,
                "-p",
                primary.port,
                "-U",
                "postgres",
                "-D",
                self.data,
                "--write-recovery-conf",
                "--checkpoint=fast",
                "--no-sync",
            )
        else:
            self.make_cluster()
        self.start()
        if not primary:
            self.sql(f"CREATE ROLE owner LOGIN CREATEROLE PASSWORD '{PASSWORD}'", "postgres")

    def call(self, program: str, *words: object) -> str:
        options = {"user": NOBODY, "group": NOBODY, "cwd": self.home, "env": self.variables}
        return sh(self.programs / program, *words, **options)

    def make_cluster(self) -> None:
        self.call("initdb", "-U", "postgres", "-E", "UTF8", "--no-locale", "--no-sync", self.data)
        (self.data / "postgresql.auto.conf").write_text(SETTINGS)
        (self.data / "pg_hba.conf").write_text(ACCESS)
        for name in ("server.crt", "server.key"):
            shutil.copy(self.lab.certificate, self.data / name)
            os.chown(self.data / name, NOBODY, NOBODY)
            os.chmod(self.data / name, 0o600)

    def start(self) -> None:
        with system.in_network(self.lab.server_network), open(self.log, "a") as log:
            self.process = subprocess.Popen(
                [self.programs / "postgres", "-D", self.data, "-p", str(self.port)],
                stdin=subprocess.DEVNULL,
                stderr=log,
                user=NOBODY,
                group=NOBODY,
                cwd=self.home,
                env=self.variables,
            )
        system.wait_for(self.is_ready)

    def is_ready(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        with contextlib.suppress(RuntimeError):
            return bool(self.sql("SELECT 1", "postgres"))
        return False

    def stop(self, how: int = signal.SIGINT) -> None:
        """SIGQUIT is as good as a crash."""
        self.process.send_signal(how)
        self.process.wait()

    @contextlib.contextmanager
    def stopped(self, how: int = signal.SIGINT) -> Iterator[None]:
        self.stop(how)
        try:
            yield
        finally:
            self.start()

    def close(self) -> None:
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self.home)

    def psql(self, *words: object) -> list[str]:
        """The command, which prints bare values and ends at the first error."""
        path = f"LD_LIBRARY_PATH={self.variables['LD_LIBRARY_PATH']}"
        client = self.programs / "psql"
        return ["env", path, str(client), "-XAtq", "-v", "ON_ERROR_STOP=1", *map(str, words)]

    def sql(self, text: str, database: str) -> str:
        """As the superuser."""
        server = ["-h", self.data, "-p", self.port, "-U", "postgres", database]
        return sh(*self.psql(*server), input=text).strip()

    def add_database(self, name: str, options: str = "", *other_ports: int) -> str:
        """Gives the URI of its owner, who is no superuser, as on a managed service."""
        self.sql(f"CREATE DATABASE {name} OWNER owner {options}", "postgres")
        hosts = ",".join(f"db.test:{port}" for port in (self.port, *other_ports))
        tls = f"sslmode=verify-full&sslrootcert={self.lab.certificate}"
        return f"postgresql://owner:{PASSWORD}@{hosts}/{name}?{tls}"
