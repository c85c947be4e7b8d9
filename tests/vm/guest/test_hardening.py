"""What the unit closes, and the drop-ins that open it."""

import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from system import DOC, LANDLOCK_ABI, POLICY, Check, call, error, output, run, write


def documented(name: str) -> str:
    """A shipped drop-in, which must be the one that the guide shows."""
    text = (DOC / "examples/drop-ins" / name).read_text()
    assert text[text.index("[Service]") :] in (DOC / "docs/operations.md").read_text()
    return text


class Greeter(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nhello")


def fetch_tool(tcp: str) -> str:
    return f"""
        [tools.fetch]
        description = "Fetches."
        params.port = {{ type = "integer", required = true }}
        command = ["curl", "-sS", "http://127.0.0.1:{{{{port}}}}/"]
        network = {{ tcp = {tcp} }}
    """


def writable_root(folder: str) -> str:
    """Makes the folder as the guide does, and returns a policy that writes there."""
    run("install", "-d", "-o", "toolcell", "-g", "toolcell-users", "-m", "2750", folder)
    return f"""
        roots.out = {{ path = "{folder}", writable = true }}
        [tools.save]
        description = "Saves."
        params.file = {{ type = "new_file", required = true }}
        command = ["tee", "{{{{file}}}}"]
        stdin = "kept"
    """


class Hardening(Check):
    def listen(self) -> int:
        server = HTTPServer(("127.0.0.1", 0), Greeter)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        return server.server_port

    def test_systemd_scores_the_unit_at_most_one(self) -> None:
        report = run("systemd-analyze", "security", "sandboxd.service")
        (score,) = re.findall(r"Overall exposure level for sandboxd.service: ([\d.]+)", report)
        print(f"exposure level {score}")
        self.assertLessEqual(float(score), 1.0, report)
        self.assertEqual(
            run("sh", "-c", "systemd-analyze verify --man=no sandboxd.service 2>&1"), ""
        )

    def test_real_tools_work_inside_it(self) -> None:
        run("git", "init", "/srv/repos/one")
        identity = ["-c", "user.name=a", "-c", "user.email=a@localhost"]
        run(
            "git",
            "-C",
            "/srv/repos/one",
            *identity,
            "commit",
            "--allow-empty",
            "--message=First",
        )
        self.addCleanup(write("/etc/toolcell/environment", "WORD=private\n").unlink)
        Path("/etc/toolcell/environment").chmod(0o600)
        run("systemctl", "stop", "sandboxd")
        self.serve("""
            roots.repos.path = "/srv/repos"
            bundles.git = {}
            [tools.python]
            description = "Starts a child, and writes a temporary file."
            command = ["python3", "-c", "import os; os.system('echo $WORD >$TMPDIR/a; cat $TMPDIR/a')"]
            env.WORD = "${WORD}"
            exec = ["/bin/sh", "cat"]
            tmp = true
        """)
        self.assertIn("First", output(call("git_log", "repo=one")))
        self.assertEqual(output(call("python")), "private")

    def test_the_network_needs_its_drop_in(self) -> None:
        port, other_port = self.listen(), self.listen()
        self.serve()
        self.assertIn(
            "the systemd unit sandboxd.service blocks the network",
            self.refused_reload(fetch_tool('"any"')),
        )
        self.drop_in(documented("network.conf"))
        self.serve(
            fetch_tool('"any"')
            + '[tools.plain]\ndescription = "No grant."\n'
            + f'command = ["curl", "-sS", "127.0.0.1:{port}"]'
        )
        self.assertEqual(output(call("fetch", f"port={port}")), "hello")
        self.assertIn("curl exited with code 7", error(call("plain")))

        if LANDLOCK_ABI < 4:
            self.assertRegex(
                self.refused_reload(fetch_tool(f"[{port}]")),
                rf"(?s){POLICY}:\d+.*Linux 6\.7",
            )
        else:
            self.serve(fetch_tool(f"[{port}]"))
            self.assertEqual(output(call("fetch", f"port={port}")), "hello")
            self.assertIn("curl exited with code 7", error(call("fetch", f"port={other_port}")))

    def test_a_writable_root_needs_its_drop_in(self) -> None:
        policy = writable_root("/srv/out")
        self.serve()
        self.assertIn(
            "sandboxd.service makes it read-only. Add `ReadWritePaths=/srv/out`",
            self.refused_reload(policy),
        )
        self.drop_in(documented("writable-root.conf"))
        self.serve(policy)
        output(call("save", "file=new.txt"))
        self.assertEqual(run("cat", "/srv/out/new.txt", user="member"), "kept")

    def test_a_writable_root_in_home_needs_bind_paths(self) -> None:
        policy = writable_root("/home/out")
        self.drop_in("[Service]\nProtectHome=tmpfs\nBindReadOnlyPaths=/home/out\n")
        self.serve()
        self.assertIn("Add `BindPaths=/home/out`", self.refused_reload(policy))
        self.drop_in("[Service]\nProtectHome=tmpfs\nBindPaths=/home/out\n")
        self.serve(policy)
        output(call("save", "file=new.txt"))
        self.assertEqual(run("cat", "/home/out/new.txt", user="member"), "kept")

    def test_a_folder_in_home_or_tmp_needs_its_drop_in(self) -> None:
        write("/home/shared/a.json", "7")
        write("/tmp/shared/a.json", "8")
        Path("/srv/link").symlink_to("/home/shared")
        self.serve()
        for folder, message in [
            (
                "/srv/link",
                "hides /home. Add `ProtectHome=tmpfs` and `BindReadOnlyPaths=/home/shared`",
            ),
            ("/tmp/shared", "hides /tmp. Add `BindReadOnlyPaths=/tmp/shared`"),
            ("/tmp", "hides /tmp. Add `BindReadOnlyPaths=/tmp`"),
        ]:
            self.assertIn(message, self.refused_reload(f'roots.data.path = "{folder}"'))
        self.drop_in(documented("hidden-folder.conf") + "BindReadOnlyPaths=/tmp/shared\n")
        self.serve('roots.home.path = "/home/shared"\nroots.tmp.path = "/tmp/shared"')
        files = ["files=/home/shared/a.json", "files=/tmp/shared/a.json"]
        self.assertEqual(output(call("jq_filter", "filter_expr=.", *files)), "7\n8")
        self.assertIn(
            "`BindReadOnlyPaths=/home/member`",
            self.refused_reload('roots.data.path = "/home/member"'),
        )
