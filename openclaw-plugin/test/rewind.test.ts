import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import type { TranscriptEvent, VisibleMessage } from "../src/host.ts";
import { followRewinds } from "../src/host-rewinds.ts";
import { registerRewind } from "../src/rewind.ts";
import { marksOnlyIn, routeTo } from "../src/transcript.ts";
import { registerTurns } from "../src/turns.ts";
import { FakeHost } from "./fake-host.ts";
import { hostMethods, sessions } from "./fake-sdk.ts";

function turn(number: number, callId = `call${number}`): VisibleMessage[] {
  return [
    { entryId: `ask${number}`, message: { role: "user", idempotencyKey: `run${number}:user` } },
    { entryId: `answer${number}`, message: { role: "assistant", content: [{ type: "toolCall", id: callId }] } },
  ];
}

const BOTH_TURNS = [...turn(1), ...turn(2)];
const SECOND_MARKS = ["run2:user", "run2", "call2"];

function addSession(id: string, branch: VisibleMessage[], stored = BOTH_TURNS, madeAt = new Date()): void {
  const messages = stored.map(({ entryId }) => ({ type: "message", id: entryId }));
  const events = [{ type: "session", timestamp: madeAt.toISOString() }, ...messages, { type: "leaf", id: "leaf" }];
  sessions.set(id, { events, branch });
}

let host: FakeHost;

function rewindInHost(): object {
  host.entry = { sessionId: "second", previousSessionId: "first" };
  return {};
}

beforeEach(() => {
  host = new FakeHost();
  host.core.rewindFiles = () => ({ changeCount: 1, plan: "plan", safety: "safety" });
  registerRewind(host.api);
  registerTurns(host.api);
  addSession("first", BOTH_TURNS);
  addSession("second", turn(1));
  hostMethods.set("chat.history", () => ({ sessionInfo: { hasActiveRun: false } }));
  hostMethods.set("sessions.branches.list", () => ({ branches: [{ leafEntryId: "answer2", active: true }] }));
  hostMethods.set("sessions.rewind", rewindInHost);
});

function refuseRewinds(): void {
  hostMethods.set("sessions.rewind", () => assert.fail("the agent is working"));
}

const redos = () => host.asked("rewindFiles").map((options) => (options as { redo?: boolean }).redo === true);

test("a call id that an earlier turn has too is no mark", () => {
  assert.deepEqual(marksOnlyIn(turn(2, "call0"), turn(1, "call0")), ["run2:user", "run2"]);
});

test("the point at which an earlier rewind stopped is reached through a tip below it", () => {
  const events: TranscriptEvent[] = [
    { type: "message", id: "a", parentId: null },
    { type: "message", id: "b", parentId: "a" },
    { type: "leaf", id: "moved", parentId: "b", targetId: "a" },
    { type: "message", id: "c", parentId: "moved" },
    { type: "message", id: "d", parentId: "c" },
  ];
  assert.deepEqual(routeTo(events, "b"), { tip: "b", rewindBefore: undefined });
  assert.deepEqual(routeTo(events, "a"), { tip: "d", rewindBefore: "c" });
});

test("a tool call waits for a rewind that the host has not announced yet", async () => {
  host.core.hostRewound = () => sleep(20).then(() => host.calls.push(["restored"]));
  rewindInHost();
  await host.fire("before_tool_call", { toolName: "write" });
  await followRewinds(host.api, host.key);
  assert.deepEqual(host.asked("hostRewound"), [{ left: SECOND_MARKS, entered: [], keepsFiles: false }]);
  assert.deepEqual(host.calls.map(([name]) => name).slice(-3), ["hostRewound", "restored", "beforeTool"]);
});

test("a report that the core could not take is made again", async () => {
  host.core.hostRewound = () => assert.fail("the store is busy");
  rewindInHost();
  await followRewinds(host.api, host.key);
  await followRewinds(host.api, host.key);
  assert.equal(host.asked("hostRewound").length, 2);
});

test("a new session that holds none of the old messages leaves no turn", async () => {
  addSession("second", [], []);
  rewindInHost();
  await followRewinds(host.api, host.key);
  assert.deepEqual(host.asked("hostRewound"), [{ left: [], entered: [], keepsFiles: false }]);
});

test("a rewind from before the gateway started is not followed", async () => {
  addSession("second", turn(1), BOTH_TURNS, new Date(0));
  rewindInHost();
  await followRewinds(host.api, host.key);
  assert.deepEqual(host.asked("hostRewound"), []);
});

test("rewinding the chat alone tells the core to keep the files", async () => {
  await host.request("ws-ckpt.rewind", { entryId: "ask2", what: "chat" });
  assert.deepEqual(host.asked("hostRewound"), [{ left: SECOND_MARKS, entered: [], keepsFiles: true }]);
  assert.deepEqual(redos(), []);
});

test("a sandboxed chat whose folder is not known yet is not rewound without its files", async () => {
  host = new FakeHost({ agents: { defaults: { sandbox: { mode: "all" } } } });
  registerRewind(host.api);
  await assert.rejects(host.request("ws-ckpt.rewind", { entryId: "ask2" }), { message: /send it a message first/ });
  assert.equal(host.entry?.sessionId, "first");
});

test("if the files fail, the chat stays", async () => {
  host.core.rewindFiles = () => assert.fail("a conflict");
  await assert.rejects(host.request("ws-ckpt.rewind", { entryId: "ask2" }), { message: "a conflict" });
  assert.equal(host.entry?.sessionId, "first");
});

test("if the host refuses, the files are put back", async () => {
  refuseRewinds();
  await assert.rejects(host.request("ws-ckpt.rewind", { entryId: "ask2" }), { code: "busy" });
  assert.deepEqual(redos(), [false, true]);
});

test("if the host refuses and no file had changed, no earlier undo is taken back", async () => {
  refuseRewinds();
  host.core.rewindFiles = () => ({ changeCount: 0, plan: "none", safety: null });
  await assert.rejects(host.request("ws-ckpt.rewind", { entryId: "ask2" }), { code: "busy" });
  assert.deepEqual(redos(), [false]);
});

test("if the host refuses to switch back, the files are undone again", async () => {
  await assert.rejects(host.request("ws-ckpt.unrewind", { marks: SECOND_MARKS, leafEntryId: "answer1" }), {
    message: /has no sessions.branches.switch/,
  });
  assert.deepEqual(redos(), [true, false]);
});

test("a release without rewind, an answer's id and a bad parameter are refused before any file changes", async () => {
  await assert.rejects(host.request("ws-ckpt.rewind", { entryId: "answer2" }), { code: "not_found" });
  await assert.rejects(host.request("ws-ckpt.rewind", { entryId: "ask2", preview: "yes" }), {
    message: /true or false/,
  });
  await assert.rejects(host.request("ws-ckpt.rewind", {}), { message: /entryId is required/ });
  hostMethods.delete("sessions.branches.list");
  await assert.rejects(host.request("ws-ckpt.rewind", { entryId: "ask2" }), { message: /release has no sessions/ });
  assert.deepEqual(redos(), []);
});
