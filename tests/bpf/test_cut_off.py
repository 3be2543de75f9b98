"""What a session's peers receive once it is isolated, killed, detached or over."""

import json
import os
import socket
import subprocess
from errno import ECONNABORTED, ECONNRESET, EPERM

import pytest
from attached import Cgroup
from containers import Container, hook
from harness import Session, attempt, in_child, portcullis, process_state, talk, tcp, udp
from lab import system
from lab.lab import ALLOWED, CLIENT, SINK_PORT
from pins import leftovers, listed


def enter_server_network(lab):
    """There, portcullis can reset a connection only if it finds a process to follow."""
    system.check(system.libc.setns(lab.server_network, system.CLONE_NEWNET))


def test_an_isolated_session_answers_no_caller(lab, needs):
    def serve(step):
        with socket.create_server((CLIENT, 7004)) as listener, udp() as datagrams:
            datagrams.bind((CLIENT, 7004))
            step()
            stream, caller = listener.accept()[0], datagrams.recvfrom(9)[1]
            stream.settimeout(system.PATIENCE)
            stream.sendall(b"before"), datagrams.sendto(b"before", caller)
            step()
            return talk(stream, b"AFTER"), attempt(datagrams.sendto, b"AFTER", caller)

    needs("reset")
    session = Session()
    with session.stepping(serve) as step:
        step()
        with system.in_network(lab.server_network):
            stream, datagrams = tcp(CLIENT, 7004), udp()
        datagrams.sendto(b"?", (CLIENT, 7004))
        step()
        assert stream.recv(9) == datagrams.recv(9) == b"before"
        assert portcullis("isolate", session.id).returncode == 0
    assert not lab.wire.carried(b"AFTER")
    assert step.result == (ECONNABORTED, EPERM)


@pytest.fixture
def slow_server(lab):
    """A listener that reads nothing until the test does."""
    with system.in_network(lab.server_network):
        listener = socket.create_server((ALLOWED, 0))
    with listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        yield listener


def leave_queued(address):
    """Closes a connection with more written than the server has room for. The end is marked."""
    with tcp(*address) as sock:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 17)
        sock.sendall(bytes(1 << 16) + b"QUEUED")


def read_to_the_end(listener):
    """Returns b"" if the connection was closed, or else the errno that ended it."""
    with listener.accept()[0] as sock:
        sock.settimeout(system.PATIENCE)
        while isinstance(outcome := talk(sock), bytes) and outcome:
            pass
        return outcome


def test_kill_keeps_back_what_is_queued(lab, needs, slow_server):
    needs("reset")
    group, address = Cgroup().attach(allow=[ALLOWED]), slow_server.getsockname()
    group(leave_queued, address)
    assert portcullis("kill", group.id).returncode == 0
    outcome = read_to_the_end(slow_server)
    assert not lab.wire.carried(b"QUEUED") and outcome == ECONNRESET

    leave_queued(address)
    assert read_to_the_end(slow_server) == b"" and lab.wire.carried(b"QUEUED")


def test_a_connection_that_outlasts_its_session_is_reset(lab, needs, slow_server):
    needs("reset")
    session = Session(allow=[ALLOWED])
    session(leave_queued, slow_server.getsockname())
    session.finish()
    assert read_to_the_end(slow_server) == ECONNRESET
    assert not lab.wire.carried(b"QUEUED")


def test_a_container_that_has_joined_a_session_ends_with_it(lab):
    job = Session("--audit")
    container = Container(["runc"], "sh", hooks=hook()).start(job.cgroup)
    try:
        container.ask("echo; exec sleep 999")  # which outlives its input, and so its runtime
        pid = json.loads(system.sh(*container.command("state")))["pid"]
        assert process_state(pid)
        job.finish()
        system.wait_for(lambda: not process_state(pid))
    finally:
        subprocess.run(container.command("delete", "--force"), capture_output=True)
    container.stop()
    system.wait_for(lambda: not listed() and not leftovers(lab, job.id))


def test_sockets_that_cannot_be_reset_send_nothing_once_the_session_is_over(lab):
    def hand_out():
        enter_server_network(lab)
        sockets = [tcp(ALLOWED, 22), udp(), socket.socket()]
        sockets[1].connect(receiver.getsockname())
        socket.send_fds(theirs, [b"."], [sock.fileno() for sock in sockets])

    with system.in_network(lab.server_network):
        receiver = udp()
    receiver.bind((ALLOWED, 0))
    ours, theirs = socket.socketpair()
    session = Session(allow=[ALLOWED])
    in_child(hand_out, session.cgroup, [lab.server_network, theirs.fileno(), receiver.fileno()])
    stream, datagrams, unused = (socket.socket(fileno=fd) for fd in socket.recv_fds(ours, 1, 3)[1])
    with receiver, stream, datagrams, unused:
        datagrams.send(b"before")
        assert receiver.recv(9) == b"before"
        session.finish()
        outcome = attempt(datagrams.send, b"AFTER")
        with system.in_network(lab.server_network), udp() as outsider:
            outsider.sendto(b"last", receiver.getsockname())
        assert receiver.recv(9) == b"last" and outcome == EPERM
        unused.setblocking(False)
        assert unused.connect_ex((ALLOWED, 22)) == EPERM
        system.check(system.libc.connect(stream.fileno(), bytes(16), 16))  # AF_UNSPEC ends it
    system.wait_for(lambda: not listed() and not leftovers(lab, session.id))


def test_detach_ends_a_refused_connection_that_the_collector_could_not(lab, needs):
    def queue(step):
        enter_server_network(lab)
        with socket.socket() as sock:
            # The collector looks for the connection where the process that made it is.
            if not (child := os.fork()):
                os._exit(sock.connect_ex((ALLOWED, SINK_PORT)))
            assert os.waitpid(child, 0)[1] == 0
            sock.sendall(b"GET http://secret.test/ HTTP/1.1\r\n\r\n")
            step()
            return attempt(sock.send, b"more")

    needs("reset")
    group = Cgroup().attach(proxies=[f"{ALLOWED}:{SINK_PORT}"])
    with group.stepping(queue, lab.server_network) as step:
        step()
        group.detach()
    assert step.result == ECONNABORTED and not lab.sunk
