"""Audit records, in the journal and in a rotated file."""

import json
import pwd
from pathlib import Path

from system import DOC, Check, Session, add, error, output, run, write


class Audit(Check):
    def test_the_journal_has_each_call_and_each_refusal(self) -> None:
        self.serve()
        output(add())
        error(add("outsider"))
        start, end, refused = self.audit()
        self.assertEqual((start["event"], start["uid"]), ("start", pwd.getpwnam("member").pw_uid))
        self.assertEqual((end["event"], end["id"], end["outcome"]), ("end", start["id"], "success"))
        self.assertEqual(
            (refused["event"], refused["uid"]),
            ("refused", pwd.getpwnam("outsider").pw_uid),
        )

    def test_journalds_rate_limit_drops_no_record(self) -> None:
        strict = write("/etc/systemd/journald.conf.d/strict.conf", "[Journal]\nRateLimitBurst=4\n")
        self.addCleanup(run, "systemctl", "restart", "systemd-journald")
        self.addCleanup(strict.unlink)
        run("systemctl", "restart", "systemd-journald")
        self.serve()
        self.restart()
        session = Session(self)
        for _ in range(30):
            session.add()
        run("systemd-run", "--wait", "--unit=chatty", "sh", "-c", "seq 60; sleep 1")
        self.assertIn(len(self.journal("_SYSTEMD_UNIT=chatty.service").split()), range(1, 60))
        self.assertEqual(len(self.audit()), 60)

    def test_logrotate_turns_the_file_over_without_a_signal(self) -> None:
        file = Path("/var/log/toolcell/audit.jsonl")
        self.serve(f'audit.file = "{file}"')
        output(add("member"))
        run("logrotate", "--force", DOC / "examples/logrotate.conf")
        output(add("analyst"))
        for path, user in [(Path(f"{file}.1"), "member"), (file, "analyst")]:
            callers = [json.loads(line)["uid"] for line in path.read_text().splitlines()]
            self.assertEqual(callers, [pwd.getpwnam(user).pw_uid] * 2)
        self.assertEqual(run("sh", "-c", f"test -r {file} || echo closed", user="member"), "closed")
