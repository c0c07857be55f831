import assert from "node:assert/strict";
import { test } from "node:test";
import { chatOf, directoryOf, guarded, noteSurroundings, refreshSession } from "../src/chats.ts";
import { warn } from "../src/errors.ts";
import type { SessionEntry, ToolContext } from "../src/host.ts";
import type { HostConfig } from "../src/host-config.ts";
import { FakeHost } from "./fake-host.ts";

const CWD: HostConfig = { agents: { defaults: { cwd: "/default" }, entries: { main: { cwd: "/own" } } } };

async function afterRun(config: HostConfig, entry: SessionEntry, context: ToolContext = {}): Promise<FakeHost> {
  const host = Object.assign(new FakeHost(config), { entry });
  await refreshSession(host.api, host.key);
  noteSurroundings(host.api, host.key, { agentId: "main", workspaceDir: "/workspace", ...context });
  return host;
}

function withReaders(session: object): FakeHost {
  const host = new FakeHost();
  Object.assign(host.api.runtime.agent ?? {}, { session });
  return host;
}

test("tools start in the chat's folder, else the agent's, else the default one", async () => {
  const hosts = [
    await afterRun(CWD, { spawnedCwd: "/picked" }),
    await afterRun(CWD, {}),
    await afterRun({ agents: { defaults: { cwd: "/default" } } }, {}),
    await afterRun(CWD, {}, { sandboxed: true }),
  ];
  const directories = hosts.map(({ api, key }) => directoryOf(api, key));
  assert.deepEqual(directories, ["/picked", "/own", "/default", undefined]);
});

test("a confined chat's workspace is the folder that it is held to", async () => {
  const mode = { fsPolicy: { workspaceOnly: true, root: "/repo" } };
  const hosts = [
    await afterRun(CWD, {}),
    await afterRun({ ...CWD, tools: { fs: { workspaceOnly: true }, deny: ["exec"] } }, {}),
    await afterRun(CWD, { sessionRoot: "/repo", spawnedCwd: "/repo/sub" }, mode),
  ];
  const workspaces = hosts.map(({ api, key }) => chatOf(api, key).workspace);
  assert.deepEqual(workspaces, ["/workspace", "/own", "/repo"]);
});

test("a chat that has not run since the gateway started is found in the folder that was picked for it", async () => {
  const { api, key } = Object.assign(new FakeHost(), { entry: { spawnedCwd: "/picked" } });
  await refreshSession(api, key);
  assert.equal(chatOf(api, key).workspace, "/picked");
});

test("the wipe guard covers a sandbox's folder, but not one that the user picked", async () => {
  const hosts = [
    await afterRun({}, { spawnedCwd: "/picked" }, { workspaceDir: "/picked" }),
    await afterRun({}, {}, { workspaceDir: "/sandbox", sandboxed: true }),
  ];
  const folders = hosts.map(({ api, key }) => guarded(api, chatOf(api, key)).guarded);
  assert.deepEqual(folders, [["/workspace"], ["/sandbox", "/workspace"]]);
});

test("a slow read of the session does not hide a reset that a later read saw", async () => {
  const answers: ((entry: SessionEntry) => void)[] = [];
  const { api, key } = withReaders({ getSessionEntryAsync: () => new Promise((answer) => answers.push(answer)) });
  const reads = [refreshSession(api, key), refreshSession(api, key)];
  answers[1]?.({ sessionStartedAt: 2 });
  answers[0]?.({ sessionStartedAt: 1 });
  await Promise.all(reads);
  assert.equal(chatOf(api, key).sessionId, "2");
});

test("with no reader of sessions each read fails, and the log says so once", async () => {
  const { api, key, log } = withReaders({});
  await assert.rejects(refreshSession(api, key), /has no getSessionEntryAsync/);
  await assert.rejects(refreshSession(api, key), /has no getSessionEntryAsync/);
  assert.equal(log.length, 1);
});

test("a release from before permission modes needs no reader", async () => {
  const { api, key } = withReaders({ loadSessionStore: () => ({}) });
  await refreshSession(api, key, "given");
  assert.equal(chatOf(api, key).sessionId, "given");
});

test("an incognito chat's key is kept out of the log", () => {
  const { api, log } = new FakeHost();
  warn(api, new Error("session not found: agent:main:dashboard:incognito-12ab-34."));
  assert.deepEqual(log, ["[ws-ckpt] session not found: (incognito)."]);
});
