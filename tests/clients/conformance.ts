// Runs the official conformance suite, which sends no token, through a loopback proxy that adds it.
// Usage: conformance.ts PORT SUITE_ARG...

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";

const [port, ...suiteArguments] = process.argv.slice(2);

const proxy = createServer((incoming, outgoing) => {
  const headers = [...incoming.rawHeaders, "Authorization", `Bearer ${process.env.TOOLCELL_TOKEN}`];
  const { method, url: path } = incoming;
  const forwarded = request({ host: "127.0.0.1", port, method, path, headers }, (response) => {
    outgoing.writeHead(response.statusCode ?? 502, response.rawHeaders).flushHeaders();
    response.pipe(outgoing);
  });
  forwarded.on("error", () => outgoing.destroy());
  outgoing.on("close", () => outgoing.writableEnded || forwarded.destroy());
  incoming.pipe(forwarded);
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

const url = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/mcp`;
const suite = "node_modules/@modelcontextprotocol/conformance/dist/index.js";
const run = spawn(process.execPath, [suite, "server", "--url", url, ...suiteArguments], {
  stdio: "inherit",
});
const [code] = await once(run, "exit");
process.exit(code ?? 1);
