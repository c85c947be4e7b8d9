"""A cgroup for each call. Every limit here is one that rlimits would not have met."""

import json
import os
import signal
from pathlib import Path

from system import (
    CGROUP,
    COMMON_POLICY,
    GATE,
    POLICY,
    WAIT_TOOL,
    Check,
    add,
    await_process,
    call,
    cgroup_of,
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

# Fills a buffer of 24 MiB and keeps it, since nobody reads the pipe.
HOLD = "dd if=/dev/zero bs=24M count=1"


def script(text: str, limits: str) -> str:
    return f"""
        [tools.script]
        description = "A script."
        command = ["sh", "-c", {json.dumps(text)}]
        exec = ["dd", "sleep", "head"]
        read = ["/dev/zero"]
        limits = {{ {limits} }}
    """


def members(cgroup: Path) -> list[int]:
    try:
        return [int(pid) for pid in (cgroup / "cgroup.procs").read_text().split()]
    except OSError:
        return []


class Cgroups(Check):
    def assert_only_spare_cells_remain(self) -> None:
        self.assertLessEqual(
            set(processes_of("toolcell").values()), {"sandboxd", "sandboxd-launch"}
        )
        eventually("no cgroup is empty", lambda: all(map(members, CGROUP.glob("call-*"))))

    def test_a_memory_hog_is_stopped_and_the_daemon_lives(self) -> None:
        self.serve(
            script(
                f"for n in 1 2 3 4; do {HOLD} | sleep 100 & done; wait",
                'memory = "64MiB"',
            )
        )
        daemon = show("MainPID")
        self.assertIn("the memory limit of 64MiB", error(call("script")))
        self.assertIn(
            "oom_memcg=/system.slice/sandboxd.service/call-",
            run("dmesg", "--read-clear"),
        )
        self.assertEqual(self.audit()[-1]["limit"], "memory")
        self.assert_only_spare_cells_remain()

        write(POLICY, COMMON_POLICY.replace("concurrency = 4", 'memory = "48MiB"'))
        run("systemctl", "reload", "sandboxd")
        self.assertIn(
            "the memory limit of 48MiB",
            error(call("jq_filter", 'filter_expr="x" | until(false; . + .)')),
        )
        self.assertEqual(output(add()), "3")
        self.assertEqual(show("MainPID"), daemon)

    def test_a_kill_for_the_services_own_limit_is_not_blamed_on_the_calls(self) -> None:
        self.serve(script("dd if=/dev/zero bs=200M count=1 | sleep 100", 'memory = "1GiB"'))
        (CGROUP / "memory.max").write_text("100M")
        self.addCleanup((CGROUP / "memory.max").write_text, "max")
        self.assertIn("killed by SIGKILL", error(call("script")))
        self.assertEqual(output(add()), "3")

    def test_a_fork_loop_is_stopped(self) -> None:
        self.serve(script("grow() { grow | grow & }; grow; sleep 100", "processes = 16"))
        self.assertIn("the processes limit of 16", error(call("script")))
        self.assertIn(
            "pids controller in /system.slice/sandboxd.service/call-",
            run("dmesg", "--read-clear"),
        )
        self.assert_only_spare_cells_remain()

    def test_cpu_time_is_counted_across_processes(self) -> None:
        self.serve(script("for n in 1 2 3 4; do while :; do :; done & done; wait", 'cpu = "2s"'))
        self.assertIn("the CPU time limit of 2s", error(call("script")))
        self.assert_only_spare_cells_remain()

    def test_the_record_has_the_peak_memory_of_all_processes(self) -> None:
        both = f"{HOLD} | {{ head -c1; {HOLD} | head -c1; }} >/dev/null"
        self.serve(script(both, 'memory = "256MiB"'))
        output(call("script"))
        self.assertIn(self.audit()[-1]["peak_memory_bytes"] >> 20, range(48, 64))

    def test_a_call_runs_in_a_cell_whose_cgroup_was_ready_before_it_came(self) -> None:
        self.serve(WAIT_TOOL + 'limits = { memory = "100MiB", processes = 77 }')
        GATE.touch()
        output(call("wait"))
        GATE.unlink()

        def spares() -> dict[int, Path] | None:
            found = {pid: cgroup for cgroup in CGROUP.glob("call-*") for pid in members(cgroup)}
            found = {
                pid: cgroup
                for pid, cgroup in found.items()
                if (cgroup / "pids.max").read_text() == "77\n"
            }
            return found if len(found) == 2 else None

        ready = eventually("two spare cells wait", spares)
        limits = {
            "memory.max": 100 << 20,
            "memory.swap.max": 0,
            "memory.oom.group": 1,
            "cpu.weight": 100,
        }
        for cgroup in ready.values():
            self.assertEqual({name: int((cgroup / name).read_text()) for name in limits}, limits)
        running = call("wait")
        eventually("the call runs", lambda: "sh" in processes_of("toolcell").values())
        (cell,) = [
            pid for pid, name in processes_of("toolcell").items() if name == "sh" and pid in ready
        ]
        self.assertEqual(cgroup_of(cell), ready[cell])
        GATE.touch()
        output(running)
        eventually("its cgroup is removed", lambda: not ready[cell].exists())

    def test_nothing_outlives_a_killed_launcher(self) -> None:
        self.serve(script("sleep 100 & sleep 100", 'memory = "64MiB"'))
        self.restart()
        running = call("script")
        await_process("sleep")
        (launcher,) = set(members(CGROUP / "daemon")) - {int(show("MainPID"))}
        os.kill(launcher, signal.SIGKILL)
        self.assertIn("launcher died", error(running))
        eventually(
            "its processes are gone",
            lambda: "sleep" not in processes_of("toolcell").values(),
        )
        self.assertEqual(output(add()), "3")
        self.assert_only_spare_cells_remain()

    def test_require_cgroup_starts_only_with_delegation(self) -> None:
        self.serve("sandbox.require_cgroup = true")
        self.assertEqual(output(add()), "3")
        self.drop_in("[Service]\nDelegate=no\n")
        error(start("systemctl", "start", "sandboxd"))
        self.assertIn(
            "`require_cgroup = true`, but no cgroup is delegated",
            self.journal("--unit=sandboxd"),
        )
        self.serve()
        self.assertEqual(status()["limits"], "rlimit")
        self.refused_reload("sandbox.require_cgroup = true")

    def test_a_cgroup_that_is_writable_but_not_delegated_is_left_alone(self) -> None:
        write("/srv/plain.toml", COMMON_POLICY)
        serve = [
            "sandboxd",
            "serve",
            "--policy",
            "/srv/plain.toml",
            "--socket",
            "/run/plain.sock",
        ]
        run("systemd-run", "--unit=plain", "--service-type=notify", *serve)
        self.addCleanup(run, "systemctl", "stop", "plain")
        self.assertEqual(
            run(
                "toolcell",
                "call",
                "--socket",
                "/run/plain.sock",
                "jq_filter",
                "filter_expr=1",
            ),
            "1",
        )
        self.assertEqual(status("/run/plain.sock")["limits"], "rlimit")
        cgroup = CGROUP.with_name("plain.service")
        self.assertEqual([entry for entry in cgroup.iterdir() if entry.is_dir()], [])
        self.assertEqual((cgroup / "cgroup.subtree_control").read_text().strip(), "")
