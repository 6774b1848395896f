"""--ssh at a real login: what is printed there, and a person who is asked for a password."""
import fcntl
import os
import signal
import termios
import time

import pytest

from harness import RDMAMETER

ASK_PASSWORD = """stty -echo </dev/tty
echo "password:" >&2
read -r password </dev/tty
stty echo </dev/tty
test "$password" = secret || exit 255"""


@pytest.fixture
def login(refdev, tmp_path):
    """Starts a client whose remote shell runs a script before the far end."""
    def start(script, *options, **process):
        shell = tmp_path / "shell"
        shell.write_text(f'#!/bin/sh\n{script}\nexec sh -c "$2"\n')
        shell.chmod(0o755)
        return refdev.start("lat 127.0.0.1 --count 5 --json --ssh-command", shell, "--remote-path", RDMAMETER,
                            *options, **process)
    return start


class Terminal:
    def __init__(self):
        self.keyboard, self.line = os.openpty()
        self.process = {"stdin": self.line, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.line)[3] & termios.ECHO)


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    os.close(opened.keyboard)
    os.close(opened.line)


@pytest.mark.parametrize("script", ["echo Welcome; echo", r"printf 'no newline\033[2J\0'", "seq 200000",
                                    """echo '{"type":"motd"}'; echo '{ broken'"""])
def test_what_a_login_script_prints_is_skipped(login, script):
    assert login(script).wait().expect().row["operations"] == 5


def test_a_login_that_is_refused_is_quoted(login):
    error = login(r"printf 'Welcome\nAccount\033 locked\n'; exit 1").wait().expect(1).error
    assert error["code"] == "peer_lost" and "'Account? locked'" in error["message"]


@pytest.mark.parametrize("script", ["exec sleep 100", "exec timeout 100 yes"])
def test_without_a_terminal_a_login_has_only_the_time_out(login, script):
    error = login(script, "--timeout 300ms").wait(60).expect(1).error
    assert (error["code"], error["step"]) == ("peer_silent", "hello")


def test_a_person_may_take_longer_than_the_time_out_over_a_password(login, terminal):
    client = login(ASK_PASSWORD, "--timeout 2s", **terminal.process).wait_for("password:")
    time.sleep(2.5)
    os.write(terminal.keyboard, b"secret\n")
    assert client.wait().expect().row["operations"] == 5


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_giving_up_at_the_prompt_leaves_echo_on(login, terminal, how):
    client = login(ASK_PASSWORD, **terminal.process).wait_for("password:")
    assert not terminal.echoes
    client.signal(how)
    assert client.wait().error["code"] == "interrupted"
    assert terminal.echoes
