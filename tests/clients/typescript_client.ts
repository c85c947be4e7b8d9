// Drives toolcell with the official TypeScript SDK, and fails on any wrong answer.
// Usage: typescript_client.ts legacy|modern stdio PROGRAM ARG... | http URL | sse URL

import assert from "node:assert/strict";
import {
  Client,
  SSEClientTransport,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, kind, target, ...args] = process.argv.slice(2);

function transport(): Transport {
  if (kind === "stdio") return new StdioClientTransport({ command: target, args });
  const requestInit = { headers: { Authorization: `Bearer ${process.env.TOOLCELL_TOKEN}` } };
  const Http = kind === "sse" ? SSEClientTransport : StreamableHTTPClientTransport;
  return new Http(new URL(target), { requestInit });
}

const client = new Client(
  { name: "typescript-client", version: "1" },
  { versionNegotiation: { mode: era === "legacy" ? "legacy" : "auto" } },
);
await client.connect(transport());
assert.equal(client.getNegotiatedProtocolVersion() === "2026-07-28", era === "modern");

const { tools } = await client.listTools();
assert.ok(tools.some((tool) => tool.name === "jq_filter"));

const filter = (filter_expr: string, json_input: unknown) =>
  client.callTool({ name: "jq_filter", arguments: { filter_expr, json_input, compact: true } });

const answer = await filter(".", { b: 1, a: [2] });
assert.deepEqual(answer.content, [{ type: "text", text: '{"b":1,"a":[2]}\n' }]);

const failure = await filter(".[]", "5");
assert.equal(failure.isError, true);
assert.match(JSON.stringify(failure.content), /Cannot iterate over number/);

// This SDK writes the id after the arguments, and must still get its answer.
await assert.rejects(filter(".", "x".repeat(17 << 20)), /16 MiB/);
assert.deepEqual((await filter("length", "[1,2]")).content, [{ type: "text", text: "2\n" }]);

await client.close();
console.log("all answers were right");
