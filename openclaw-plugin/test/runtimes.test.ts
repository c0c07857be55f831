import assert from "node:assert/strict";
import { test } from "node:test";
import type { Call } from "ws-ckpt";
import { noteSurroundings } from "../src/chats.ts";
import type { HostConfig } from "../src/host-config.ts";
import { registerTurns } from "../src/turns.ts";
import { FakeHost } from "./fake-host.ts";

function hostWith(config: HostConfig = {}, modelRef = "acme/big"): FakeHost {
  const host = new FakeHost(config);
  registerTurns(host.api);
  noteSurroundings(host.api, host.key, { agentId: "main", workspaceDir: "/workspace", activeModel: { modelRef } });
  return host;
}

async function waitOf(host: FakeHost): Promise<number> {
  await host.fire("before_tool_call", { toolName: "write" });
  return host.calls.find(([name]) => name === "beforeTool")?.[3] as number;
}

const pinned = (model: string, id: string): HostConfig => ({
  agents: { defaults: { models: { [model]: { agentRuntime: { id } } } } },
});

test("a call that Codex may run is answered within its ten seconds", async () => {
  assert.ok((await waitOf(hostWith({}, "openai/gpt"))) < 7000);
  assert.ok((await waitOf(hostWith(pinned("acme/*", "codex")))) < 7000);
});

test("other calls wait for minutes", async () => {
  assert.ok((await waitOf(hostWith())) > 500_000);
  assert.ok((await waitOf(hostWith(pinned("openai/gpt", "openclaw"), "openai/gpt"))) > 500_000);
});

test("Codex's patch reaches the core as OpenClaw's own would", async () => {
  const host = hostWith();
  await host.fire("before_tool_call", { toolName: "apply_patch", params: { command: "*** Begin Patch" } });
  const [call] = host.asked("beforeTool") as Call[];
  assert.deepEqual(call?.arguments, { command: "*** Begin Patch", input: "*** Begin Patch" });
});

test("a CLI's own record of a call that went through OpenClaw is not taken for a second call", () => {
  const host = hostWith();
  for (const name of ["mcp__openclaw__write", "Bash"]) {
    host.emit({ runId: "run", sessionKey: host.key, stream: "tool", data: { phase: "result", name, toolCallId: "1" } });
  }
  assert.deepEqual(host.asked("toolReported"), [{ tool: "Bash", id: "1", hasFailed: false }]);
});
