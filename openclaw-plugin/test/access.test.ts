import assert from "node:assert/strict";
import { test } from "node:test";
import { hasFileTools, isConfined } from "../src/access.ts";
import type { ToolContext } from "../src/host.ts";
import type { HostConfig } from "../src/host-config.ts";

const NO_FILES = { deny: ["group:fs", "group:runtime"] };
const CHAT: ToolContext = { agentId: "main", sessionKey: "agent:main:main", activeModel: { modelRef: "acme/big" } };
const ROOM = { messageChannel: "matrix", sessionKey: "agent:main:matrix:channel:!Room:example.org" };
const SENDER = { messageChannel: "slack", requesterSenderId: "U1" };

const inRoom = (id: string): HostConfig => ({ channels: { matrix: { groups: { [id]: { tools: NO_FILES } } } } });
const byProvider = (key: string): HostConfig => ({ tools: { byProvider: { [key]: NO_FILES } } });
const bySender = (key: string): HostConfig => ({ tools: { toolsBySender: { [key]: NO_FILES } } });

const DENIED: Record<string, [HostConfig, ToolContext?]> = {
  "the messaging profile": [{ tools: { profile: "messaging" } }],
  "a list that allows only reading": [{ tools: { allow: ["read"] } }],
  "a pattern in another case": [{ tools: { deny: ["E*", "WRITE"] } }],
  "its agent's own list": [{ agents: { entries: { Main: { tools: NO_FILES } } } }],
  "a shell that needs approval": [{ tools: { deny: ["group:fs"], exec: { ask: "always" } } }],
  "its provider": [byProvider("acme")],
  "its provider in another case": [byProvider(" ACME ")],
  "its model in another case": [byProvider("Acme/Big")],
  "a provider that the host spells in capitals": [byProvider("acme"), { activeModel: { modelRef: "Acme/Big" } }],
  "any provider, when its own is unknown": [byProvider("other"), { activeModel: undefined }],
  "one of two keys that differ in case": [{ tools: { byProvider: { acme: {}, Acme: NO_FILES } } }],
  "its Matrix room": [inRoom("!Room:example.org"), ROOM],
  "its Matrix room, from a thread": [
    inRoom("!Room:example.org"),
    { ...ROOM, sessionKey: `${ROOM.sessionKey}:thread:1` },
  ],
  "a room's alias, which may be its own": [inRoom("#lobby:example.org"), ROOM],
  "all rooms": [inRoom("*"), ROOM],
  "its sender in another case": [bySender("id:u1"), SENDER],
  "a sender's name, which may be its own": [bySender("name:Ann"), SENDER],
  "its direct chat, under the main key": [{ channels: { slack: { direct: { U1: { tools: NO_FILES } } } } }, SENDER],
  subagents: [{ tools: { subagents: { tools: NO_FILES } } }, { sessionKey: "agent:main:subagent:1" }],
  "a read-only sandbox": [{ agents: { defaults: { sandbox: { workspaceAccess: "ro" } } } }, { sandboxed: true }],
};

const ALLOWED: typeof DENIED = {
  "no policy": [{}],
  "a shell alone": [{ tools: { allow: ["exec"] } }],
  "files that are added to a narrow profile": [{ tools: { profile: "minimal", alsoAllow: ["group:fs"] } }],
  "another provider's policy": [byProvider("other")],
  "a model's policy that replaces its provider's": [{ tools: { byProvider: { acme: NO_FILES, "acme/big": {} } } }],
  "another Matrix room's policy": [inRoom("!Other:example.org"), ROOM],
  "the policy of a room whose id begins alike": [inRoom("!Room:example"), ROOM],
  "a group's policy, in a direct chat": [inRoom("*"), { messageChannel: "matrix" }],
  "another sender's policy": [bySender("id:U2"), SENDER],
};

for (const [name, [config, context]] of Object.entries(DENIED)) {
  test(`a chat loses the file tools by ${name}`, () => {
    assert.equal(hasFileTools(config, { ...CHAT, ...context }, undefined), false);
  });
}

for (const [name, [config, context]] of Object.entries(ALLOWED)) {
  test(`a chat has file tools with ${name}`, () => {
    assert.equal(hasFileTools(config, { ...CHAT, ...context }, undefined), true);
  });
}

test("only permission modes that are known to allow writing give file tools", () => {
  const modes = ["read-only", "guarded", "workspace", "full", "of-a-later-release"];
  const allowed = modes.filter((permissionMode) => hasFileTools({}, CHAT, { permissionMode }));
  assert.deepEqual(allowed, ["guarded", "workspace", "full"]);
});

test("workspaceOnly confines only a chat that has no free shell", () => {
  const fs = { workspaceOnly: true };
  assert.equal(isConfined({ tools: { fs } }, CHAT), false);
  assert.equal(isConfined({ tools: { fs, deny: ["exec"] } }, CHAT), true);
  assert.equal(isConfined({}, { ...CHAT, fsPolicy: { ...fs, root: "/project" } }), true);
});
