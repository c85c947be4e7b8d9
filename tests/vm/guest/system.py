"""The guest as an administrator and as its users see it."""

import grp
import json
import os
import pwd
import queue
import shutil
import subprocess
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

CHECKS = Path(__file__).parent
DOC = Path("/usr/share/doc/toolcell")
POLICY = Path("/etc/toolcell/policy.toml")
SOCKET = "/run/toolcell/sandboxd.sock"
DROP_INS = Path("/etc/systemd/system/sandboxd.service.d")
CGROUP = Path("/sys/fs/cgroup/system.slice/sandboxd.service")
PATIENCE = 60
LANDLOCK_ABI = {"6.1": 2, "6.12": 6}[".".join(os.uname().release.split(".")[:2])]

# An emulated machine is slow, so time limits are long.
COMMON_POLICY = """
version = 1
callers = { users = ["root"], groups = ["toolcell-users"] }
limits = { timeout = "2min", concurrency = 4 }
bundles.jq = {}
"""

# A call that runs until the check lets it go.
GATE = Path("/srv/gate")
WAIT_TOOL = f"""
[tools.wait]
description = "Waits for the gate."
command = ["sh", "-c", "until [ -e {GATE} ]; do sleep 0.3; done; echo through"]
exec = ["sleep"]
"""

Json = Any
T = TypeVar("T")


def start(*command: str | Path, user: str = "root", **environment: str) -> "subprocess.Popen[str]":
    account = pwd.getpwnam(user)
    return subprocess.Popen(
        command,
        user=user,
        group=account.pw_gid,
        extra_groups=[group.gr_gid for group in grp.getgrall() if user in group.gr_mem],
        cwd=account.pw_dir,
        env={
            "PATH": os.environ["PATH"],
            "HOME": account.pw_dir,
            "LANG": "C.UTF-8",
            **environment,
        },
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output(process: "subprocess.Popen[str]", patience: int = 2 * PATIENCE) -> str:
    """The stdout of a process that must succeed."""
    stdout, stderr = process.communicate(timeout=patience)
    assert process.returncode == 0, (
        f"{process.args!r} exited with {process.returncode}:\n{stdout}{stderr}"
    )
    return stdout.strip()


def error(process: "subprocess.Popen[str]") -> str:
    """The stderr of a process that must fail."""
    stdout, stderr = process.communicate(timeout=2 * PATIENCE)
    assert process.returncode > 0, (
        f"{process.args!r} exited with {process.returncode}:\n{stdout}{stderr}"
    )
    return stderr


def run(*command: str | Path, user: str = "root", **environment: str) -> str:
    return output(start(*command, user=user, **environment))


def call(tool: str, *arguments: str, user: str = "member") -> "subprocess.Popen[str]":
    return start("toolcell", "call", "--socket", SOCKET, tool, *arguments, user=user)


def add(user: str = "member") -> "subprocess.Popen[str]":
    """A jq call whose answer is 3."""
    return call("jq_filter", "filter_expr=add", "json_input=[1,2]", user=user)


def eventually(what: str, condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.2)
    return value


def write(path: str | Path, text: str) -> Path:
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def install() -> None:
    run("dpkg", "--install", CHECKS / "toolcell.deb")
    shutil.copy(POLICY, CHECKS / "default.toml")


def show(name: str, unit: str = "sandboxd.service") -> str:
    return run("systemctl", "show", "--value", "--property", name, unit)


def status(socket: str = SOCKET, user: str = "root") -> Json:
    return json.loads(run("toolcell", "status", "--json", "--socket", socket, user=user))


def process_status(pid: int | str) -> dict[str, list[str]]:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def processes_of(user: str) -> dict[int, str]:
    """Their names by pid."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            facts = process_status(pid)
        except OSError:
            continue
        if facts["Uid"][0] == str(pwd.getpwnam(user).pw_uid):
            found[int(pid)] = facts["Name"][0]
    return found


def await_process(name: str, user: str = "toolcell") -> int:
    return eventually(
        f"{name} runs",
        lambda: next((p for p, n in processes_of(user).items() if n == name), None),
    )


def cgroup_of(pid: int | str) -> Path:
    return Path(
        "/sys/fs/cgroup" + Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::")
    )


class Session:
    """`toolcell serve`, as an MCP client holds it."""

    def __init__(self, check: unittest.TestCase, user: str = "member") -> None:
        self.process = start("toolcell", "serve", user=user)
        check.addCleanup(self.process.kill)
        self.incoming: queue.Queue[Json] = queue.Queue()
        self.received: list[Json] = []
        self.last_id = 0
        threading.Thread(target=self.listen, daemon=True).start()
        client = {"name": "checks", "version": "1"}
        self.result(
            self.ask(
                "initialize",
                protocolVersion="2025-06-18",
                capabilities={},
                clientInfo=client,
            )
        )
        self.send(method="notifications/initialized")

    def listen(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            self.incoming.put(json.loads(line))

    def send(self, **message: Json) -> None:
        print(
            json.dumps({"jsonrpc": "2.0", **message}),
            file=self.process.stdin,
            flush=True,
        )

    def ask(self, method: str, **params: Json) -> int:
        self.last_id += 1
        self.send(id=self.last_id, method=method, params=params)
        return self.last_id

    def expect(self, wanted: Callable[[Json], bool]) -> Json:
        while not any(map(wanted, self.received)):
            self.received.append(self.incoming.get(timeout=PATIENCE))
        return next(filter(wanted, self.received))

    def result(self, request: int) -> Json:
        answer = self.expect(lambda message: message.get("id") == request)
        assert "result" in answer, answer
        return answer["result"]

    def text(self, request: int) -> str:
        result = self.result(request)
        assert not result.get("isError"), result
        return str(result["content"][0]["text"]).strip()

    def add(self) -> str:
        return self.text(
            self.ask("tools/call", name="jq_filter", arguments={"filter_expr": "1 + 2"})
        )

    def tools(self) -> set[str]:
        return {tool["name"] for tool in self.result(self.ask("tools/list"))["tools"]}


class Check(unittest.TestCase):
    """Starts from the installed package: its socket, perhaps a daemon, and no drop-in."""

    def setUp(self) -> None:
        self.began = f"@{time.time():.6f}"
        GATE.unlink(missing_ok=True)
        self.addCleanup(GATE.touch)

    def serve(self, policy: str = "") -> None:
        write(POLICY, COMMON_POLICY + policy)
        self.forget_starts()
        run("systemctl", "reload-or-restart", "sandboxd")

    def restart(self) -> None:
        self.forget_starts()
        run("systemctl", "restart", "sandboxd")

    def forget_starts(self) -> None:
        """Checks start the daemon more often than systemd allows."""
        run("systemctl", "reset-failed")

    def drop_in(self, text: str) -> None:
        def undo() -> None:
            GATE.touch()
            shutil.rmtree(DROP_INS, ignore_errors=True)
            run("systemctl", "stop", "sandboxd")
            run("systemctl", "daemon-reload")

        if not DROP_INS.exists():
            self.addCleanup(undo)
        write(DROP_INS / "override.conf", text)
        run("systemctl", "stop", "sandboxd")
        run("systemctl", "daemon-reload")

    def journal(self, *matches: str) -> str:
        """What was logged during this check."""
        run("journalctl", "--sync")
        return run(
            "journalctl",
            "--quiet",
            "--all",
            "--output=cat",
            "--since",
            self.began,
            *matches,
        )

    def audit(self) -> list[Json]:
        lines = self.journal("_SYSTEMD_UNIT=sandboxd.service", "TOOLCELL_AUDIT=1").splitlines()
        return [json.loads(line) for line in lines]

    def refused_reload(self, policy: str) -> str:
        """The daemon's log of a reload that must fail."""
        write(POLICY, COMMON_POLICY + policy)
        error(start("systemctl", "reload", "sandboxd"))
        return self.journal("--unit=sandboxd")

    def assert_nothing_is_left(self) -> None:
        self.assertEqual(processes_of("toolcell"), {})
        self.assertFalse(CGROUP.exists())
        self.assertEqual(list(Path("/tmp").glob("systemd-private-*-sandboxd.service-*")), [])
