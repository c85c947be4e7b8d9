"""The whole of tests/cell, on this kernel's Landlock and the installed programs."""

import os

from system import CHECKS, SOCKET, Check, output, run, start


class Probes(Check):
    def assert_all_pass(self, user: str) -> None:
        # With a system socket in place, a front-end without flags would use that daemon.
        run("systemctl", "stop", "sandboxd.socket", "sandboxd.service")
        self.addCleanup(run, "systemctl", "start", "sandboxd.socket")
        os.remove(SOCKET)
        count = run(CHECKS / "cell", "--list").count(": test")
        self.assertGreater(count, 0)
        settings = {
            "TOOLCELL_BIN_DIR": "/usr/bin",
            "TOOLCELL_TEST_PROBE": str(CHECKS / "probe"),
        }
        report = output(
            start(CHECKS / "cell", "--include-ignored", user=user, **settings),
            patience=600,
        )
        self.assertIn(f"ok. {count} passed; 0 failed; 0 ignored", report)
        print(f"{count} tests of the cell passed as {user}")

    def test_as_an_ordinary_user(self) -> None:
        self.assert_all_pass("outsider")

    def test_as_root(self) -> None:
        self.assert_all_pass("root")
