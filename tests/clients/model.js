// A scripted model for Codex and Claude Code, on loopback. It asks for one tool call, then ends the turn.
// Usage: model.js TOOL ARGUMENTS. It prints its address, then a line of JSON for each request that it gets.

import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const [tool, args] = process.argv.slice(2);
const CALL = "call_1";

function responses(isAnswered) {
  const script = `const result = await tools.mcp__video__${tool}(${args});
    for (const block of result.content) block.type === "image" ? image(block) : text(block.text);`;
  const item = isAnswered
    ? { type: "message", role: "assistant", content: [{ type: "output_text", text: "done" }] }
    : { type: "custom_tool_call", name: "exec", call_id: CALL, input: script };
  return [
    { type: "response.created", response: { id: "r" } },
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: "r" } },
  ];
}

function messages(isAnswered, request) {
  const name = request.tools?.find((known) => known.name.endsWith(`video__${tool}`))?.name;
  const [block, delta, stop_reason] =
    isAnswered || !name
      ? [{ type: "text", text: "" }, { type: "text_delta", text: "done" }, "end_turn"]
      : [{ type: "tool_use", id: CALL, name, input: {} }, { type: "input_json_delta", partial_json: args }, "tool_use"];
  const usage = { input_tokens: 1, output_tokens: 1 };
  return [
    { type: "message_start", message: { id: "m", type: "message", role: "assistant", model: request.model, content: [], usage } },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ];
}

const server = createServer(async (request, response) => {
  const body = await text(request);
  const script = { "/v1/responses": responses, "/v1/messages": messages }[request.url.split("?")[0]];
  if (request.method !== "POST" || !script) return response.writeHead(404).end();
  const parsed = JSON.parse(body);
  console.log(JSON.stringify(parsed));
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of script(body.includes(`"${CALL}"`), parsed)) {
    response.write(`event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  }
  response.end();
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
