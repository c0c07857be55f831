// What the host has said about each chat. No one hook tells it all, so it is gathered here and handed to the core.
import type { Chat, Prompt } from "ws-ckpt";
import { isConfined } from "./access.ts";
import { shared } from "./addon.ts";
import type { ChatContext, PluginApi, ToolContext } from "./host.ts";
import { agentIds, agentOf, agentWorkspace, currentConfig, sandboxConfig } from "./host-config.ts";

export interface Run {
  id: string;
  /** The message that it answers. */
  prompt?: Prompt;
  hasCalledTool?: boolean;
}

export interface KnownChat {
  /** Where its files are, as of its latest run. */
  place?: Pick<Chat, "workspace" | "sandboxed" | "remote">;
  sessionId?: string;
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

export function known(sessionKey: string): KnownChat {
  const chat = chats.get(sessionKey) ?? {};
  chats.delete(sessionKey);
  chats.set(sessionKey, chat);
  if (chats.size > MOST_CHATS) chats.delete(chats.keys().next().value as string);
  return chat;
}

/** Where the chat last worked, if this process has seen it run. */
export function lastWorkspace(sessionKey: string): string | undefined {
  return chats.get(sessionKey)?.place?.workspace;
}

export function chatRunning(runId: string): string | undefined {
  for (const [sessionKey, chat] of chats) if (chat.run?.id === runId) return sessionKey;
  return undefined;
}

/** Only a tool factory is told of a sandbox or a worktree, so it passes that on for the hooks. */
export function notePlace(api: PluginApi, sessionKey: string, context: ToolContext): void {
  if (!context.workspaceDir) return;
  const config = context.config ?? currentConfig(api);
  const { backend = "docker" } = sandboxConfig(config, context.agentId);
  known(sessionKey).place = {
    workspace: context.workspaceDir,
    sandboxed: isConfined(config, context),
    // A container works on a folder of this machine. The other backends keep the files on their side.
    remote: context.sandboxed && !LOCAL_SANDBOXES.includes(backend) ? backend : undefined,
  };
}

/** A value that changes at a reset or expiry, and only then. Newer hosts keep the session id over a reset. */
export function noteSession(api: PluginApi, sessionKey: string, sessionId: string | undefined): void {
  const sessions = api.runtime.agent?.session;
  if (sessions?.getSessionEntry) {
    const entry = sessions.getSessionEntry({ sessionKey, agentId: agentOf(currentConfig(api), sessionKey) });
    known(sessionKey).sessionId = entry?.sessionStartedAt?.toString();
  } else if (sessionId) {
    known(sessionKey).sessionId = sessionId;
  }
}

/** A chat in its agent's own workspace. */
export function ownChat(api: PluginApi, sessionKey: string, agentId = agentOf(currentConfig(api), sessionKey)): Chat {
  return { session: sessionKey, agent: agentId, workspace: agentWorkspace(api, agentId) };
}

export function chatOf(api: PluginApi, sessionKey: string, { agentId, runId }: ChatContext = {}): Chat {
  const { place, sessionId } = known(sessionKey);
  const agent = agentId ?? agentOf(currentConfig(api), sessionKey);
  const chat = place ? { session: sessionKey, agent, ...place } : ownChat(api, sessionKey, agent);
  return { ...chat, sessionId, run: runId };
}

/** For a restore. Newer releases refuse every turn in an agent's workspace that looks wiped. */
export function guarded(api: PluginApi, chat: Chat): Chat {
  if (!api.runtime.agent) return chat;
  return { ...chat, guarded: [chat.workspace, ...agentIds(currentConfig(api)).map((id) => agentWorkspace(api, id))] };
}
