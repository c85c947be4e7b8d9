"""Runs as root in a throwaway guest: installs the package, then checks it. See ../run."""

import os
import shutil
import sys
import termios
import time
import unittest
from pathlib import Path

from system import CHECKS, install, run


class Report(unittest.TestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        super().startTest(test)
        self.started = time.monotonic()

    def stopTest(self, test: unittest.TestCase) -> None:
        causes = [cause for failed, cause in self.failures + self.errors if failed is test]
        print(
            f"{'FAILED' if causes else 'ok':6} {time.monotonic() - self.started:3.0f} s  {test.id()}",
            *causes,
            sep="\n",
        )


def main() -> None:
    if "systemd.wants=checks.service" not in Path("/proc/cmdline").read_text():
        sys.exit("These checks change the whole system. Start them with tests/vm/run.")
    # They have nothing to do here, and take most of the time of each daemon-reload.
    shutil.rmtree("/usr/lib/systemd/system-generators")
    install()
    run("groupadd", "analysts")
    for user, groups in [
        ("member", "toolcell-users"),
        ("analyst", "toolcell-users,analysts"),
        ("outsider", ""),
    ]:
        run("useradd", "--create-home", "--groups", groups, user)

    loader = unittest.TestLoader()
    loader.testNamePatterns = [
        f"*{word}*" for word in (CHECKS / "patterns").read_text().split()
    ] or None
    result = loader.discover(str(CHECKS)).run(Report())
    print(f"{result.testsRun} checks ran")
    if result.wasSuccessful() and result.testsRun > 0 and not result.skipped:
        print(f"All checks passed on Linux {os.uname().release}")


try:
    main()
finally:
    termios.tcdrain(sys.stdout)
