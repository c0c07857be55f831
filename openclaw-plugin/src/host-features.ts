// The host interfaces that are private, or that some release lacks. Each is probed where it is used. A release that
// drops one gives one log line, and the caller gets either a harmless result or an error that says what is missing.
import { shared } from "./addon.ts";
import { refusal, warnOnce } from "./errors.ts";
import type { PluginApi, RunEvent, SessionEntry, TranscriptEvent, VisibleMessage } from "./host.ts";
import { agentOf, currentConfig } from "./host-config.ts";

interface TranscriptId {
  agentId: string;
  sessionKey: string;
  sessionId: string;
}

interface TranscriptModule {
  readSessionTranscriptEvents(id: TranscriptId): Promise<TranscriptEvent[]>;
  readVisibleSessionTranscriptMessageEntries(id: TranscriptId): Promise<VisibleMessage[]>;
}

interface DispatchModule {
  dispatchGatewayMethod(
    method: string,
    params: object,
  ): Promise<{ ok: boolean; payload?: unknown; error?: { code?: string; message?: string } }>;
}

export interface Transcripts {
  /** Every event of a session, those of abandoned branches too. */
  events(sessionId: string): Promise<TranscriptEvent[]>;
  /** The messages of a session's active branch, oldest first and across resets. */
  activeBranch(sessionId: string): Promise<VisibleMessage[]>;
}

/** The oldest releases have few of these interfaces, and are supported without them. */
export function isOldRelease(api: PluginApi): boolean {
  return !api.runtime.agent && !api.registrationMode;
}

/** Logs the lack once, and returns the error for a caller that cannot go on. */
function missing(api: PluginApi, name: string, consequence: string): Error {
  const error = refusal("refused", `this OpenClaw release has no ${name}, so ${consequence}`);
  if (!isOldRelease(api)) warnOnce(api, error);
  return error;
}

/** Whether the host's sessions have entries that matter to us. Permission modes and rewinds came after the readers. */
export function hasSessionEntries(api: PluginApi): boolean {
  const sessions = api.runtime.agent?.session;
  if (sessions?.getSessionEntryAsync || sessions?.getSessionEntry) return true;
  return !isOldRelease(api) && !sessions?.loadSessionStore;
}

/** Answers at once on a release that has only the synchronous reader, so that a tool factory can use the answer. */
export function readSessionEntry(
  api: PluginApi,
  sessionKey: string,
): SessionEntry | undefined | Promise<SessionEntry | undefined> {
  const sessions = api.runtime.agent?.session;
  const chat = { sessionKey, agentId: agentOf(currentConfig(api), sessionKey) };
  if (sessions?.getSessionEntryAsync) return sessions.getSessionEntryAsync(chat);
  if (sessions?.getSessionEntry) return sessions.getSessionEntry(chat);
  throw missing(api, "getSessionEntryAsync", "a chat's permission mode is unknown; update ws-ckpt");
}

export async function openTranscripts(api: PluginApi, sessionKey: string): Promise<Transcripts> {
  const sdk: Partial<TranscriptModule> = await import("openclaw/plugin-sdk/session-transcript-runtime").catch(
    () => ({}),
  );
  const { readSessionTranscriptEvents: events, readVisibleSessionTranscriptMessageEntries: activeBranch } = sdk;
  if (!events || !activeBranch) {
    throw missing(api, "transcript reader for plugins", "ws-ckpt can neither make nor follow a rewind");
  }
  const chat = { sessionKey, agentId: agentOf(currentConfig(api), sessionKey) };
  return {
    events: (sessionId) => events({ ...chat, sessionId }),
    activeBranch: (sessionId) => activeBranch({ ...chat, sessionId }),
  };
}

/** Calls one of the host's gateway methods with the rights of the client whose request is being answered. */
export async function callHost<Answer>(api: PluginApi, method: string, params: object): Promise<Answer> {
  const sdk: Partial<DispatchModule> = await import("openclaw/plugin-sdk/gateway-method-runtime").catch(() => ({}));
  if (!sdk.dispatchGatewayMethod) throw missing(api, "dispatchGatewayMethod", "ws-ckpt cannot rewind a chat");
  const { ok, payload, error } = await sdk.dispatchGatewayMethod(method, params);
  if (ok) return payload as Answer;
  if (error?.message?.startsWith("unknown method")) throw missing(api, method, "ws-ckpt cannot rewind a chat");
  throw refusal(error?.code === "UNAVAILABLE" ? "busy" : "refused", `OpenClaw refused ${method}: ${error?.message}`);
}

/** `listener` runs some time after the host has rewound a chat or switched its branch. No hook fires for those. */
export function onBranchChanged(api: PluginApi, listener: (sessionKey: string) => Promise<void>): void {
  const lack = () => missing(api, "onSessionsChanged", "a rewind is noticed only at the chat's next message");
  let unsubscribe: (() => void) | undefined;
  if (!api.registerService) return void lack();
  api.registerService({
    id: "ws-ckpt-rewinds",
    start({ gatewayEvents }) {
      if (!gatewayEvents?.onSessionsChanged) return void lack();
      unsubscribe = gatewayEvents.onSessionsChanged(({ sessionKey, reason }) => {
        if (reason === "rewind" || reason === "branch-switch") void listener(sessionKey);
      });
    },
    stop: () => unsubscribe?.(),
  });
}

export function onRunEvent(api: PluginApi, listener: (event: RunEvent) => void): void {
  if (api.runtime.events?.onAgentEvent) api.runtime.events.onAgentEvent(listener);
  else missing(api, "onAgentEvent", "a turn is followed by its tool calls and its reply alone");
}

const fullRegistration = shared<{ api?: PluginApi }>("full registration", () => ({}));

/** Only the `full` registration can add to a prompt, though another may get the hooks. */
export function noteRegistration(api: PluginApi): void {
  if (api.registrationMode === "full") fullRegistration.api = api;
}

/** Puts the text that `take` gives into the chat's next prompt. `take` is not called if there is no way to do that. */
export async function addToNextPrompt(api: PluginApi, sessionKey: string, take: () => string | null): Promise<void> {
  const [{ system }, workflow] = [api.runtime, (fullRegistration.api ?? api).session?.workflow];
  if (!system?.enqueueSystemEvent) {
    return void missing(api, "enqueueSystemEvent", "the model gets notices only with the result of a tool");
  }
  const text = take();
  if (!text) return;
  const injection = await workflow?.enqueueNextTurnInjection?.({ sessionKey, text }).catch((error) => {
    warnOnce(api, error);
  });
  const agentId = agentOf(currentConfig(api), sessionKey);
  if (!injection?.enqueued) system.enqueueSystemEvent(text, { sessionKey, agentId });
}
