// What the host has said about each chat. No one hook tells it all, so it is gathered here and handed to the core.
import type { Chat, Prompt } from "ws-ckpt";
import { hasLimitedMode, isConfined } from "./access.ts";
import { shared } from "./addon.ts";
import { refusal } from "./errors.ts";
import type { ChatContext, PluginApi, SessionEntry, ToolContext } from "./host.ts";
import {
  agentDirectory,
  agentIds,
  agentOf,
  agentWorkspace,
  currentConfig,
  type HostConfig,
  sandboxConfig,
} from "./host-config.ts";
import { hasSessionEntries, isOldRelease, readSessionEntry } from "./host-features.ts";
import { mayRunInCodex } from "./runtimes.ts";

/** What only a tool factory is told of a chat's run. */
interface Surroundings {
  workspace: string;
  isInSandbox: boolean;
  isConfined: boolean;
  /** A permission mode holds it to a folder. */
  hasRoot: boolean;
  /** The sandbox's backend, if that keeps the files on its side. */
  remote?: string;
  mayBeCodex?: boolean;
}

export interface Run {
  id: string;
  /** The message that it answers. */
  prompt?: Prompt;
  hasCalledTool?: boolean;
}

export interface KnownChat {
  /** As of its latest run. */
  surroundings?: Surroundings;
  /** The host's record of it, as last read. */
  entry?: SessionEntry;
  /** The number of the read that gave `entry`, so that a slow read does not replace a later one. */
  entryRead?: number;
  /** A value that changes at a reset or expiry, and only then. The host's session id changes at a rewind instead. */
  sessionId?: string;
  /** The host's id of the session whose branch the core has been told of. */
  reportedSessionId?: string;
  /** Resolves when the rewinds that are under way are done. */
  rewinds?: Promise<unknown>;
  /** The latest message, until its run has ended. */
  prompt?: Prompt;
  /** Whether that message came from a web client that has the gateway's credentials. */
  fromWebchat?: boolean;
  prompted?: boolean;
  run?: Run;
}

/** Scheduled jobs make a new chat each time. One that was forgotten is learned again at its next run. */
const MOST_CHATS = 5000;
const LOCAL_SANDBOXES = ["docker", "podman"];

const chats = shared("chats", () => new Map<string, KnownChat>());
const reads = shared("session reads", () => ({ count: 0 }));

export function known(sessionKey: string): KnownChat {
  const chat = chats.get(sessionKey) ?? {};
  chats.delete(sessionKey);
  chats.set(sessionKey, chat);
  if (chats.size > MOST_CHATS) chats.delete(chats.keys().next().value as string);
  return chat;
}

/** Where the chat last worked, if this process has seen it run. */
export function lastWorkspace(api: PluginApi, sessionKey: string): string | undefined {
  return chats.get(sessionKey)?.surroundings && chatOf(api, sessionKey).workspace;
}

/** A sandbox may have a folder of its own, which only a run of the chat shows. */
export function isFolderUnknown(api: PluginApi, sessionKey: string): boolean {
  const config = currentConfig(api);
  const { mode = "off", workspaceAccess } = sandboxConfig(config, agentOf(config, sessionKey));
  return mode !== "off" && workspaceAccess !== "rw" && !chats.get(sessionKey)?.surroundings;
}

export function chatRunning(runId: string): string | undefined {
  for (const [sessionKey, chat] of chats) if (chat.run?.id === runId) return sessionKey;
  return undefined;
}

function surroundingsOf(config: HostConfig, context: ToolContext, workspace: string): Surroundings {
  const { backend = "docker" } = sandboxConfig(config, context.agentId);
  return {
    workspace,
    isInSandbox: context.sandboxed === true,
    isConfined: isConfined(config, context),
    hasRoot: Boolean(context.fsPolicy?.root),
    // A container works on a folder of this machine. The other backends keep the files on their side.
    remote: context.sandboxed && !LOCAL_SANDBOXES.includes(backend) ? backend : undefined,
  };
}

/** Only a tool factory is told of a sandbox or a worktree, so it passes that on for the hooks. */
export function noteSurroundings(api: PluginApi, sessionKey: string, context: ToolContext): void {
  if (!context.workspaceDir) return;
  const [config, chat] = [context.config ?? currentConfig(api), known(sessionKey)];
  const mayBeCodex = !isOldRelease(api) && mayRunInCodex(config, context, chat.entry);
  chat.surroundings = { ...surroundingsOf(config, context, context.workspaceDir), mayBeCodex };
}

/** For a chat that has not run since the gateway started, and may yet be rewound. */
function likelySurroundings(api: PluginApi, sessionKey: string, agentId: string): Surroundings {
  const { entry } = known(sessionKey);
  const { spawnedBy, spawnedCwd, sessionRoot } = entry ?? {};
  const workspace = (!spawnedBy && spawnedCwd) || agentWorkspace(api, agentId);
  const fsPolicy = hasLimitedMode(entry) ? { workspaceOnly: true, root: sessionRoot ?? workspace } : undefined;
  return surroundingsOf(currentConfig(api), { sessionKey, agentId, fsPolicy }, workspace);
}

/**
 * Reads the host's record of the chat, and rejects if that cannot be done. Where the host answers at once, what is known
 * of the chat is up to date as soon as this returns. `sessionId` is for releases that have no such record.
 */
export async function refreshSession(
  api: PluginApi,
  sessionKey: string,
  sessionId?: string,
): Promise<SessionEntry | undefined> {
  const chat = known(sessionKey);
  if (!hasSessionEntries(api)) {
    chat.sessionId = sessionId ?? chat.sessionId;
    return undefined;
  }
  const thisRead = ++reads.count;
  const answer = readSessionEntry(api, sessionKey);
  const entry = answer && "then" in answer ? await answer : answer;
  if (thisRead > (chat.entryRead ?? 0)) {
    chat.entryRead = thisRead;
    chat.entry = entry;
    chat.sessionId = entry?.sessionStartedAt?.toString();
  }
  return entry;
}

/** At a reset. Until the new value is read, the old one would make the core see a second reset. */
export function forgetSessionId(sessionKey: string): void {
  Object.assign(known(sessionKey), { sessionId: undefined, entryRead: reads.count });
}

/** The folder that the chat's tools start in, if the host sets one apart from the workspace. */
export function directoryOf(api: PluginApi, sessionKey: string): string | undefined {
  const [config, { entry, surroundings }] = [currentConfig(api), known(sessionKey)];
  if (surroundings?.isInSandbox) return undefined;
  return entry?.spawnedCwd?.trim() || agentDirectory(config, agentOf(config, sessionKey));
}

/** A chat in its agent's own workspace. */
export function ownChat(api: PluginApi, sessionKey: string, agentId = agentOf(currentConfig(api), sessionKey)): Chat {
  return { session: sessionKey, agent: agentId, workspace: agentWorkspace(api, agentId) };
}

/** The chat that a gateway client names. Callers never name a folder, so they reach none but a chat's own. */
export function namedChat(api: PluginApi, sessionKey: unknown): Chat {
  if (typeof sessionKey !== "string" || !sessionKey) {
    throw refusal("invalid", "sessionKey is required, such as agent:main:main");
  }
  const config = currentConfig(api);
  const agentId = agentOf(config, sessionKey);
  if (!agentIds(config).includes(agentId)) {
    throw refusal("not_found", `this gateway has no agent ${JSON.stringify(agentId)}`);
  }
  return ownChat(api, sessionKey);
}

export function chatOf(api: PluginApi, sessionKey: string, { agentId, runId }: ChatContext = {}): Chat {
  const { surroundings, entry, sessionId } = known(sessionKey);
  const agent = agentId ?? agentOf(currentConfig(api), sessionKey);
  const { workspace, isConfined, isInSandbox, hasRoot, remote } =
    surroundings ?? likelySurroundings(api, sessionKey, agent);
  // The core follows a confined chat nowhere, so the folder that it is held to must be its workspace.
  const heldTo = isConfined && !isInSandbox && (hasRoot ? entry?.sessionRoot : directoryOf(api, sessionKey));
  return {
    session: sessionKey,
    agent,
    workspace: heldTo || workspace,
    sandboxed: isConfined,
    remote,
    sessionId,
    run: runId,
  };
}

/** For a restore. Newer releases refuse every turn in a workspace that they set up, once it looks wiped. */
export function guarded(api: PluginApi, chat: Chat): Chat {
  if (!api.runtime.agent) return chat;
  const workspaces = agentIds(currentConfig(api)).map((id) => agentWorkspace(api, id));
  // The host sets up a sandbox's folder too, but not one that the user picked.
  const isInSandbox = chats.get(chat.session)?.surroundings?.isInSandbox;
  return { ...chat, guarded: isInSandbox ? [chat.workspace, ...workspaces] : workspaces };
}
