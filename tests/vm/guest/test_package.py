"""The package, from its first install to its purge."""

import grp
import os
import pwd
import re
import shutil
from pathlib import Path

from system import (
    CHECKS,
    COMMON_POLICY,
    DOC,
    GATE,
    POLICY,
    WAIT_TOOL,
    Check,
    Session,
    add,
    await_process,
    error,
    eventually,
    install,
    output,
    run,
    show,
    start,
    status,
    write,
)


class Package(Check):
    def test_a_purge_leaves_only_records_and_a_fresh_install_serves_the_group(
        self,
    ) -> None:
        self.serve('audit.file = "/var/log/toolcell/kept.jsonl"')
        output(add())
        run("systemctl", "enable", "sandboxd")
        run("dpkg", "--remove", "toolcell")
        self.assert_nothing_is_left()
        self.assertFalse(Path("/run/toolcell").exists())
        self.assertIn("kept.jsonl", POLICY.read_text())
        run("dpkg", "--purge", "toolcell")
        self.assertFalse(POLICY.parent.exists())
        self.assertEqual(list(Path("/etc/systemd").rglob("sandboxd*")), [])
        self.assertIn("jq_filter", Path("/var/log/toolcell/kept.jsonl").read_text())

        install()
        self.assertEqual(run("systemctl", "is-enabled", "sandboxd.socket"), "enabled")
        self.assertEqual(show("ActiveState"), "inactive")
        query = [
            "toolcell",
            "call",
            "jq_filter",
            "filter_expr=.a",
            'json_input={"a":7}',
        ]
        self.assertEqual(run(*query, user="member"), "7")
        self.assertEqual(show("ActiveState"), "active")
        self.assertIn("may not use this daemon", error(start(*query, user="outsider")))
        self.assertNotEqual(pwd.getpwnam("toolcell").pw_gid, grp.getgrnam("toolcell-users").gr_gid)

    def test_an_upgrade_finishes_calls_restarts_the_daemon_and_keeps_the_policy(
        self,
    ) -> None:
        tree = Path("/tmp/newer")
        run("dpkg-deb", "--raw-extract", CHECKS / "toolcell.deb", tree)
        control = tree / "DEBIAN/control"
        control.write_text(re.sub(r"(?m)^Version: .*", r"\g<0>+1", control.read_text()))
        run("dpkg-deb", "-Znone", "--build", tree, "/tmp/newer.deb")
        self.serve(WAIT_TOOL)
        session, old = Session(self), show("MainPID")
        running = session.ask("tools/call", name="wait")
        await_process("sh")

        upgrade = start("dpkg", "--install", "/tmp/newer.deb")
        eventually(
            "the old daemon is told to stop",
            lambda: show("ActiveState") == "deactivating",
        )
        arrived_meanwhile = add()
        GATE.touch()
        output(upgrade)
        self.assertEqual(session.text(running), "through")
        self.assertEqual(output(arrived_meanwhile), "3")
        self.assertEqual(session.add(), "3")
        self.assertNotEqual(show("MainPID"), old)
        self.assertEqual(os.readlink(f"/proc/{show('MainPID')}/exe"), "/usr/bin/sandboxd")
        self.assertEqual(POLICY.read_text(), COMMON_POLICY + WAIT_TOOL)

    def test_the_default_policy_shows_the_line_for_the_distributions_jq(self) -> None:
        self.serve()
        write(
            POLICY,
            (CHECKS / "default.toml").read_text().replace("# program =", "program ="),
        )
        run("systemctl", "reload", "sandboxd")
        self.assertEqual(status()["jq_engine"], "/usr/bin/jq")
        self.assertEqual(output(add()), "3")

    def test_jq_runs_from_the_shell_for_any_user(self) -> None:
        write("/home/outsider/a.json", '{"a":[1,2]}')
        self.assertEqual(run("toolcell", "jq", "-c", ".a", "a.json", user="outsider"), "[1,2]")

    def test_it_ships_manuals_completions_and_notices(self) -> None:
        for program in ["toolcell", "sandboxd"]:
            self.assertIn(f".TH {program} 1", run("zcat", f"/usr/share/man/man1/{program}.1.gz"))
            completion = (
                f". /usr/share/bash-completion/completions/{program}; complete -p {program}"
            )
            self.assertIn("complete ", run("bash", "-c", completion))
        for name in ["LICENSE", "NOTICE.md", "docs/operations.md"]:
            self.assertTrue((DOC / name).read_text())
        guide = DOC / "docs/policy-guide.md"
        for link in re.findall(r"\]\(([^#)]+)", guide.read_text()):
            self.assertTrue((guide.parent / link).exists(), link)

    def test_each_example_loads_or_names_the_line_to_change(self) -> None:
        examples = Path(shutil.copytree(DOC / "examples/policies", "/srv/examples"))
        absent = {"aws", "docker", "ffmpeg", "kubectl", "npm"}
        policies = sorted(examples.glob("*/policy.toml"))
        self.assertLess(absent, {policy.parent.name for policy in policies})
        for policy in policies:
            check = start("sandboxd", "check", policy)
            if policy.parent.name in absent:
                self.assertRegex(error(check), rf"--> {policy}:\d+")
            else:
                self.assertIn("is valid", output(check))

        # Loading runs nothing, so any program can stand in for those that the guest lacks.
        for program in [*absent, "node"]:
            self.addCleanup(os.remove, shutil.copy("/bin/true", f"/usr/local/bin/{program}"))
        file = str(write("/srv/credentials", ""))
        settings = {
            "KUBECONFIG": file,
            "AWS_CONFIG_FILE": file,
            "DOCKER_SOCKET": file,
            "S3_ENDPOINT": "unused",
        }
        settings["NODE_PREFIX"] = "/usr/local"
        Path("/usr/local/lib/node_modules/npm").mkdir(parents=True)
        for name in absent:
            self.assertIn(
                "is valid",
                run(
                    "sandboxd",
                    "check",
                    examples / name / "policy.toml",
                    user="root",
                    **settings,
                ),
            )
