// Times the built OpenClaw plugin. It is given a turn's hooks in the host's order, with no host to add noise.
import { createInterface } from "node:readline";

const [entry, workspaceDir, stateDir] = process.argv.slice(2);
const hooks = [];
let onRunEvent;
let makeTools;
const ignore = () => {};
const config = { agents: { defaults: { workspace: workspaceDir } } };
(await import(entry)).default.register({
  config,
  logger: { info: ignore, warn: console.error },
  runtime: {
    state: { resolveStateDir: () => stateDir },
    config: { current: () => config },
    events: { onAgentEvent: (listener) => (onRunEvent = listener) },
  },
  on: (name, hook) => hooks.push({ name, hook }),
  registerTool: (factory) => (makeTools = factory),
  registerGatewayMethod: ignore,
  registerHttpRoute: ignore,
});

const chat = { sessionKey: "agent:main:main", agentId: "main", sessionId: "one", workspaceDir, senderIsOwner: true };
const fire = (name, event) => Promise.all(hooks.map((each) => each.name === name && each.hook(event, chat)));
let turn = 0;
let tools;

async function begin() {
  chat.runId = `run-${++turn}`;
  await fire("message_received", { content: `Turn ${turn}` });
  await fire("before_message_write", { message: { role: "user", content: `Turn ${turn}` } });
  tools = makeTools(chat);
  onRunEvent({ ...chat, stream: "lifecycle", data: { phase: "start" } });
}

let step = 0;

/** `exec` stands for a shell command that may write, and `exec COMMAND` for that one. */
function callOf(tool) {
  const [toolName, ...words] = tool.split(" ");
  return {
    toolName,
    toolCallId: `call-${step}`,
    params: { command: words.join(" ") || "python edit.py && git status" },
  };
}

async function before(tool) {
  step++;
  await fire("before_tool_call", callOf(tool));
}

async function after(tool) {
  const call = callOf(tool);
  onRunEvent({ ...chat, stream: "tool", data: { phase: "result", name: call.toolName, toolCallId: call.toolCallId } });
  await fire("after_tool_call", call);
}

async function end() {
  await fire("agent_end", { messages: [] });
}

async function tool(name, parameters) {
  const { content, details } = await tools.find((each) => each.name === name).execute(chat.runId, parameters);
  if (details.status === "error") throw new Error(content[0].text);
  return content[0].text;
}

const calls = { ready: () => null, begin, before, after, end, tool };
for await (const line of createInterface({ input: process.stdin })) {
  const [name, ...args] = JSON.parse(line);
  const started = performance.now();
  const value = await calls[name](...args);
  console.log(JSON.stringify([performance.now() - started, value]));
}
await fire("gateway_stop", {});
