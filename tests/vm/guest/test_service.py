"""The daemon's life under systemd: start, reload, stop and death."""

import os
import signal
from pathlib import Path

from system import (
    COMMON_POLICY,
    GATE,
    LANDLOCK_ABI,
    POLICY,
    SOCKET,
    WAIT_TOOL,
    Check,
    Session,
    add,
    await_process,
    call,
    error,
    eventually,
    output,
    processes_of,
    run,
    show,
    start,
    status,
    write,
)

GREET_TOOL = '[tools.greet]\ndescription = "Greets."\ncommand = ["echo", "hello"]\n'


class Service(Check):
    def test_it_reports_readiness_status_and_health(self) -> None:
        self.serve()
        self.restart()
        self.assertEqual((show("Type"), show("SubState")), ("notify", "running"))
        report = status()
        self.assertEqual(str(report["pid"]), show("MainPID"))
        self.assertEqual((report["limits"], report["landlock_abi"]), ("cgroup", LANDLOCK_ABI))
        self.assertEqual(show("StatusText"), f"policy {report['policy_hash']}")
        self.assertIn("serving policy", self.journal("--unit=sandboxd", "PRIORITY=5"))
        health = (
            f"printf '\\0\\0\\0\\0\\0' | curl -sS --http2-prior-knowledge --unix-socket {SOCKET} --data-binary @- "
            "-H 'content-type: application/grpc' http://localhost/grpc.health.v1.Health/Check | od -An -tx1"
        )
        self.assertEqual(run("sh", "-c", health, user="outsider"), "00 00 00 00 02 08 01")

    def test_a_start_on_a_bad_policy_fails_with_the_line_and_recovers(self) -> None:
        write(POLICY, COMMON_POLICY + "surprise = 1\n")
        self.forget_starts()
        error(start("systemctl", "restart", "sandboxd"))
        self.assertIn(f"{POLICY}:6", self.journal("--unit=sandboxd"))
        self.assertIn("sandboxd", error(add()))
        self.serve()
        self.assertEqual(output(add()), "3")

    def test_a_reload_is_announced_and_spares_running_calls(self) -> None:
        self.serve(WAIT_TOOL)
        session, daemon = Session(self), show("MainPID")
        self.assertIn("wait", session.tools())
        running = session.ask("tools/call", name="wait")
        await_process("sh")
        self.serve(GREET_TOOL)
        self.assertEqual(session.text(session.ask("tools/call", name="greet")), "hello")
        session.expect(lambda message: message.get("method") == "notifications/tools/list_changed")
        self.assertNotIn("wait", session.tools())
        GATE.touch()
        self.assertEqual(session.text(running), "through")
        self.assertEqual(show("MainPID"), daemon)

    def test_a_bad_policy_fails_the_reload_and_leaves_the_old_one(self) -> None:
        self.serve(GREET_TOOL)
        self.assertIn(f"{POLICY}:6", self.refused_reload("surprise = 1\n"))
        self.assertEqual(output(call("greet")), "hello")
        self.assertIn("surprise", status()["reload_error"])
        self.assertIn("refused", show("StatusText"))
        self.serve()
        self.assertIsNone(status()["reload_error"])

    def test_a_stop_lets_a_running_call_finish_and_leaves_nothing(self) -> None:
        self.serve(WAIT_TOOL)
        running = call("wait")
        await_process("sh")
        stop = start("systemctl", "stop", "sandboxd")
        eventually(
            "the daemon is stopping",
            lambda: "stopping once" in self.journal("--unit=sandboxd"),
        )
        self.assertIsNone(stop.poll())
        GATE.touch()
        self.assertEqual(output(running), "through")
        output(stop)
        self.assertEqual(show("Result"), "success")
        self.assertNotRegex(self.journal("--unit=sandboxd"), "Killing process|cannot")
        self.assert_nothing_is_left()

    def test_a_front_end_outlives_a_restart_and_a_crash(self) -> None:
        self.serve(WAIT_TOOL)
        session = Session(self)
        self.assertEqual(session.add(), "3")
        self.restart()
        self.assertEqual(session.add(), "3")

        running = session.ask("tools/call", name="wait")
        await_process("sh")
        before = set(processes_of("toolcell"))
        os.kill(int(show("MainPID")), signal.SIGKILL)
        self.assertTrue(session.result(running)["isError"])
        self.assertEqual(session.add(), "3")
        self.assertFalse(before & set(processes_of("toolcell")))
        self.assertEqual(status()["limits"], "cgroup")

    def test_the_watchdog_keeps_a_living_daemon_and_replaces_a_frozen_one(self) -> None:
        self.assertEqual(run("systemctl", "cat", "sandboxd").count("\nWatchdogSec="), 1)
        self.drop_in("[Service]\nWatchdogSec=6s\n")
        self.serve()
        daemon, started = show("MainPID"), int(show("ActiveEnterTimestampMonotonic"))
        eventually(
            "a whole period has passed",
            lambda: int(show("WatchdogTimestampMonotonic")) > started + 7e6,
        )
        self.assertEqual((show("MainPID"), show("NRestarts")), (daemon, "0"))
        os.kill(int(daemon), signal.SIGSTOP)
        eventually("the daemon is gone", lambda: not Path(f"/proc/{daemon}").exists())
        self.assertEqual(output(add()), "3")
        self.assertIn("Watchdog timeout", self.journal("--unit=sandboxd"))
