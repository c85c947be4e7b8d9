"""Several real users on one daemon."""

import os
import pwd
import shutil
import socket

from system import (
    POLICY,
    SOCKET,
    Check,
    Session,
    add,
    call,
    error,
    eventually,
    output,
    process_status,
    run,
    show,
    start,
    status,
    write,
)


class Callers(Check):
    def test_an_outsider_is_told_why_and_is_served_after_joining(self) -> None:
        self.serve()
        self.assertIn("may not use this daemon", error(add("outsider")))
        self.assertIn(
            "may not use this daemon",
            error(start("toolcell", "tools", user="outsider")),
        )
        run("usermod", "--append", "--groups", "toolcell-users", "outsider")
        self.addCleanup(run, "gpasswd", "--delete", "outsider", "toolcell-users")
        self.assertEqual(output(add("outsider")), "3")

    def test_tools_bundles_and_roots_are_narrowed_by_group(self) -> None:
        write("/srv/open/a.json", "1")
        write("/srv/closed/b.json", "2")
        self.serve("""
            roots.open.path = "/srv/open"
            roots.closed = { path = "/srv/closed", callers.groups = ["analysts"] }
            bundles.text.callers.groups = ["analysts"]
            tools.report = { description = "Reports.", command = ["echo", "figures"], callers.groups = ["analysts"] }
        """)
        member, analyst = Session(self), Session(self, "analyst")
        self.assertLessEqual({"report", "grep"}, analyst.tools() - member.tools())
        for tool, *arguments in [
            ["report"],
            ["wc", "files=/srv/open/a.json"],
            ["jq_filter", "filter_expr=.", "files=/srv/closed/b.json"],
        ]:
            self.assertTrue(output(call(tool, *arguments, user="analyst")))
            self.assertRegex(error(call(tool, *arguments)), "no tool named|outside")
        for session, names in [(member, {"a.json"}), (analyst, {"a.json", "b.json"})]:
            resources = str(session.result(session.ask("resources/list")))
            listing = session.text(session.ask("tools/call", name="list_data_files"))
            for text in [resources, listing]:
                self.assertEqual({name for name in ["a.json", "b.json"] if name in text}, names)

    def test_a_reload_shuts_out_a_caller_that_is_connected(self) -> None:
        self.serve()
        session = Session(self)
        self.assertEqual(session.add(), "3")
        write(POLICY, POLICY.read_text().replace("toolcell-users", "analysts"))
        run("systemctl", "reload", "sandboxd")
        self.assertRaisesRegex(AssertionError, "may not use this daemon", session.add)

    def test_one_users_flood_does_not_starve_another(self) -> None:
        self.serve('tools.nap = { description = "Naps.", command = ["sleep", "100"] }')
        daemon = show("MainPID")
        memory_before = int(process_status(daemon)["VmRSS"][0])
        flood = Session(self)
        for _ in range(300):
            flood.ask("tools/call", name="nap")
        flood.expect(lambda message: "busy" in str(message))
        os.seteuid(pwd.getpwnam("member").pw_uid)
        try:
            for _ in range(500):
                self.enterContext(socket.socket(socket.AF_UNIX)).connect(SOCKET)
        finally:
            os.seteuid(0)

        self.assertEqual(output(add("analyst")), "3")
        self.assertEqual(status()["calls"]["waiting"], 256)
        self.assertLess(len(os.listdir(f"/proc/{daemon}/fd")), 300)
        self.assertLess(int(process_status(daemon)["VmRSS"][0]) - memory_before, 64 * 1024)
        flood.process.kill()
        eventually("the flood's calls have ended", lambda: status()["calls"]["running"] == 0)

    def test_a_policy_that_others_can_write_is_refused(self) -> None:
        self.serve()
        self.addCleanup(run, "chmod", "-R", "go-w", POLICY.parent)
        self.addCleanup(shutil.chown, POLICY, "root")
        for path in [POLICY, POLICY.parent, POLICY.parent / "tools.d"]:
            mode = path.stat().st_mode
            path.chmod(mode | 0o002)
            self.assertIn(f"{path} can be written by other users", self.refused_reload(""))
            path.chmod(mode)
        shutil.chown(POLICY, "member")
        error(start("systemctl", "restart", "sandboxd"))
        self.assertIn(f"chown root {POLICY}", self.journal("--unit=sandboxd"))
