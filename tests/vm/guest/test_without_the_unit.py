"""The other ways to run the daemon: by hand, as a user's service, and as the doctor."""

import json
import os
import pwd
import re
from pathlib import Path

from system import (
    COMMON_POLICY,
    DOC,
    LANDLOCK_ABI,
    POLICY,
    Check,
    cgroup_of,
    error,
    eventually,
    output,
    process_status,
    run,
    start,
    status,
    write,
)


def as_documented(subcommand: str) -> str:
    """Runs the guide's command for `sandboxd SUBCOMMAND`."""
    guide = (DOC / "docs/operations.md").read_text()
    (command,) = re.findall(rf"sudo (systemd-run .*\n +sandboxd {subcommand} .*)", guide)
    return run("sh", "-c", command)


class WithoutTheUnit(Check):
    def test_started_as_root_it_drops_privilege_for_good(self) -> None:
        socket = "/run/by-hand/sandboxd.sock"
        policy = write("/srv/by-hand.toml", COMMON_POLICY)
        serve = [
            "sandboxd",
            "serve",
            "--policy",
            str(policy),
            "--socket",
            socket,
            "--user",
            "toolcell",
        ]
        daemon = start(*serve)
        self.addCleanup(daemon.kill)
        eventually("it listens", Path(socket).exists)
        self.assertEqual(
            run(
                "toolcell",
                "call",
                "--socket",
                socket,
                "jq_filter",
                "filter_expr=1",
                user="member",
            ),
            "1",
        )
        account = pwd.getpwnam("toolcell")
        for thread in os.listdir(f"/proc/{daemon.pid}/task"):
            facts = process_status(thread)
            self.assertEqual(facts["Uid"], [str(account.pw_uid)] * 4)
            self.assertEqual(facts["Gid"] + facts["Groups"], [str(account.pw_gid)] * 5)
            self.assertEqual(
                [int(facts[name][0], 16) for name in ["CapPrm", "CapEff", "CapAmb"]],
                [0, 0, 0],
            )
            self.assertEqual(facts["NoNewPrivs"], ["1"])
        daemon.terminate()
        output(daemon)

        keeping_capabilities = ["setpriv", "--securebits=+no_setuid_fixup", *serve]
        self.assertIn("root could be regained", error(start(*keeping_capabilities)))

    def test_the_user_unit_serves_its_owner_with_cgroups(self) -> None:
        runtime = f"/run/user/{pwd.getpwnam('outsider').pw_uid}"
        socket = f"{runtime}/toolcell/sandboxd.sock"
        run("systemctl", "start", f"user@{Path(runtime).name}")
        self.addCleanup(run, "systemctl", "stop", f"user@{Path(runtime).name}")
        write("/home/outsider/data/a.json", "7")
        text = 'version = 1\nbundles.jq = {}\nroots.data.path = "${HOME}/data"\nlimits.timeout = "2min"\n'
        policy = write("/home/outsider/.config/toolcell/policy.toml", text)
        run("chown", "-R", "outsider:", "/home/outsider")

        def as_owner(*command: str) -> str:
            return run(*command, user="outsider", XDG_RUNTIME_DIR=runtime)

        as_owner("systemctl", "--user", "enable", "--now", "sandboxd.socket")
        query = [
            "toolcell",
            "call",
            "--socket",
            socket,
            "jq_filter",
            "filter_expr=.",
            "files=a.json",
        ]
        self.assertEqual(as_owner(*query), "7")
        copy = Path("/home/outsider/.config/log/toolcell/audit.jsonl").read_text().splitlines()
        self.assertEqual([json.loads(line)["event"] for line in copy], ["start", "end"])
        journal = ["journalctl", "-a", "-o", "cat", "_SYSTEMD_USER_UNIT=sandboxd.service"]
        run("journalctl", "--sync")
        self.assertEqual(run(*journal, "TOOLCELL_AUDIT=1").splitlines(), copy)
        self.assertIn("may not use this daemon", error(start(*query)))
        report = status(socket, "outsider")
        self.assertEqual(report["limits"], "cgroup")
        write(policy, text + "surprise = 1\n")
        self.assertRaisesRegex(
            AssertionError,
            "failed",
            as_owner,
            "systemctl",
            "--user",
            "reload",
            "sandboxd",
        )
        write(policy, text + 'limits.memory = "1GiB"\n')
        as_owner("systemctl", "--user", "reload", "sandboxd")
        self.assertNotEqual(status(socket, "outsider")["policy_hash"], report["policy_hash"])

        # A user can write to every cgroup of their own systemd, which does not make it delegated.
        plain = [
            "sandboxd",
            "serve",
            "--policy",
            str(policy),
            "--socket",
            f"{runtime}/plain.sock",
        ]
        as_owner("systemd-run", "--user", "--service-type=notify", *plain)
        report = status(f"{runtime}/plain.sock", "outsider")
        self.assertEqual(report["limits"], "rlimit")
        self.assertEqual(cgroup_of(report["pid"]).suffix, ".service")

    def test_the_doctor_proves_each_layer(self) -> None:
        self.serve()
        for report, limits in [
            (run("sandboxd", "doctor", POLICY, user="outsider"), "rlimits"),
            (as_documented("doctor"), "a cgroup"),
        ]:
            self.assertIn(f"Landlock ABI {LANDLOCK_ABI}\nLimits come from {limits}", report)
            self.assertIn("ok      limits: memory", report)
            self.assertNotIn("FAILED", report)

    def test_the_guides_checks_have_the_daemons_user_and_environment(self) -> None:
        environment = write("/etc/toolcell/environment", "FOLDER=/var/log/toolcell\n")
        environment.chmod(0o600)
        self.addCleanup(environment.unlink)
        self.serve()
        self.addCleanup(write, POLICY, COMMON_POLICY)
        write(POLICY, COMMON_POLICY + 'audit.file = "${FOLDER}/checked.jsonl"')
        self.assertIn("is valid", as_documented("check"))
        self.assertIn("ok      policy", as_documented("doctor"))
