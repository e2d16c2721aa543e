// Drives a server with the official MCP client: one JSON call a line in, one JSON result a line out.
// Usage: client.js ERA URL, or client.js ERA PROGRAM for stdio. ERA is "legacy" or a protocol version.
// MCP_TOKEN is sent as a bearer token.

import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [era, target] = process.argv.slice(2);
const mode = era === "legacy" ? era : { pin: era };
const client = new Client({ name: "tests", version: "1" }, { versionNegotiation: { mode } });
const headers = process.env.MCP_TOKEN ? { Authorization: `Bearer ${process.env.MCP_TOKEN}` } : {};
await client.connect(
  target.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(target), { requestInit: { headers } })
    : new StdioClientTransport({ command: target, args: ["stdio"], env: process.env }),
);

for await (const line of createInterface({ input: process.stdin })) {
  const [name, args] = JSON.parse(line);
  const progress = [];
  let result;
  if (name === "tokens") {
    result = { tokens: (await import("gpt-tokenizer/encoding/o200k_base")).countTokens(args) };
  } else if (name === "tools/list") {
    result = { ...(await client.listTools()), instructions: client.getInstructions() };
  } else {
    result = await client.callTool({ name, arguments: args }, { onprogress: (report) => progress.push(report) });
  }
  console.log(JSON.stringify({ ...result, progress }));
}
await client.close();
