"""A full disk gives a clear error, and the next call works."""

import json
import os
from pathlib import Path

from system import Check, add, call, error, output, run

DISK = Path("/var/log/toolcell/small")


class FullDisks(Check):
    def setUp(self) -> None:
        super().setUp()
        DISK.mkdir(parents=True, exist_ok=True)
        run("chown", "-R", "toolcell:", DISK.parent)
        run("mount", "-t", "tmpfs", "-o", "size=1m", "small", DISK)
        self.addCleanup(run, "umount", DISK)
        self.drop_in(f"[Service]\nEnvironment=TMPDIR={DISK}\n")

    def test_under_a_tools_temporary_folder(self) -> None:
        self.serve("""
            [tools.spill]
            description = "Writes a temporary file."
            params.size = { type = "string", required = true }
            command = ["sh", "-c", 'exec dd if=/dev/urandom of="$TMPDIR/a" count=1 bs="$0"', "{{size}}"]
            exec = ["dd"]
            tmp = true
        """)
        self.assertIn("No space left on device", error(call("spill", "size=2M")))
        output(call("spill", "size=900K"))

    def test_under_the_audit_file(self) -> None:
        file = DISK / "audit.jsonl"
        self.serve(f'audit.file = "{file}"')
        output(add())
        room = os.statvfs(DISK)
        (DISK / "filler").write_bytes(bytes(room.f_bavail * room.f_frsize))
        # The start of this record still fits in the file's last page.
        refusal = error(call("jq_filter", "filter_expr=" + "1 + " * 2000 + "1"))
        self.assertRegex(
            refusal,
            f"the call did not run: cannot write the audit record to {file}: No space left",
        )
        (DISK / "filler").unlink()
        self.assertEqual(output(add()), "3")
        self.assertEqual(
            [json.loads(line)["event"] for line in file.read_text().splitlines()],
            ["start", "end"] * 2,
        )
