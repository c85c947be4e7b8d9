"""The baseline: jq and git behind FastMCP with no sandbox, as such servers are usually written."""

import os
import subprocess

from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

JQ = os.environ["JQ"]

mcp = FastMCP("jq")


def run(command: list[str], stdin: str = "") -> str:
    done = subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", timeout=60, check=False
    )
    if done.returncode != 0:
        raise ToolError(done.stderr)
    return done.stdout


@mcp.tool
def jq_filter(
    filter_expr: str,
    json_input: str = "",
    files: list[str] | None = None,
    compact: bool = False,
    null_input: bool = False,
) -> str:
    """Run a jq filter on inline JSON or on files."""
    flags = [flag for flag, wanted in (("-c", compact), ("-n", null_input)) if wanted]
    return run([JQ, *flags, filter_expr, *(files or [])], json_input)


@mcp.tool
def git_log(repo: str, count: int = 20) -> str:
    """The commits of a git repository, newest first."""
    return run(["git", "-C", repo, "log", "--format=%h %aI %an%d: %s", f"--max-count={count}"])


if __name__ == "__main__":
    mcp.run(show_banner=False)
