// Tells the core when chats and turns begin and end, and holds each tool call until the workspace is saved.
// Which hooks fire depends on the release, the channel and an opt-in, so several say the same; the core takes repeats.
import { setTimeout as sleep } from "node:timers/promises";
import { hasLimitedMode } from "./access.ts";
import { addon, shared } from "./addon.ts";
import { agent, inBackground, withAgent } from "./agent.ts";
import { chatOf, chatRunning, directoryOf, forgetSessionId, known, ownChat, refreshSession } from "./chats.ts";
import { warn, warnOnce } from "./errors.ts";
import { type ChatContext, type PluginApi, type RunEvent, type ToolEvent, textOf } from "./host.ts";
import { currentConfig } from "./host-config.ts";
import { onRunEvent } from "./host-features.ts";
import { followRewinds } from "./host-rewinds.ts";
import { catchUp, noticeInNextPrompt, passOnNotices } from "./notices.ts";
import { callOf, HOOK_LIMIT_MS, isHookedUnderAnotherId, longestWait } from "./runtimes.ts";

/** Long enough to hear that a workspace is refused, and tell the model in this turn. */
const REFUSAL_WAIT_MS = 25;

const STILL_REWINDING =
  "ws-ckpt is still bringing the files in line with a rewind, so this call was not run. Retry the same call.";

/** How long a message may wait behind a running turn. */
const LONGEST_QUEUED_MS = 600_000;

/** Web clients' messages that the oldest releases announce without naming the chat, and when each came. */
const unplacedWebchat = shared("webchat", () => new Map<string, number>());

/** What a web client typed, if `stored` is the host's copy of that. The host adds its own text only in front. */
function takeTyped(stored: string): string | undefined {
  for (const [text, at] of unplacedWebchat) if (Date.now() - at > LONGEST_QUEUED_MS) unplacedWebchat.delete(text);
  const typed = [...unplacedWebchat.keys()].findLast((text) => stored.trimEnd().endsWith(text));
  if (typed) unplacedWebchat.delete(typed);
  return typed;
}

function begin(api: PluginApi, sessionKey: string, runId?: string): Promise<void> {
  const { run, prompt } = known(sessionKey);
  return inBackground(api, (core) => core.beginTurn(chatOf(api, sessionKey, { runId }), run?.prompt ?? prompt));
}

function end(api: PluginApi, sessionKey: string, runId: string | undefined): Promise<void> {
  const chat = known(sessionKey);
  const { run } = chat;
  if (!run || (runId && runId !== run.id)) return Promise.resolve();
  chat.run = undefined;
  if (chat.prompt === run.prompt) chat.prompt = undefined;
  return inBackground(api, (core) => core.endTurn(chatOf(api, sessionKey, { runId: run.id })));
}

function followRun(api: PluginApi, event: RunEvent): void {
  const { runId, stream, data } = event;
  if (stream !== "lifecycle" && stream !== "tool") return;
  const sessionKey = event.sessionKey ?? chatRunning(runId);
  if (!sessionKey) return;
  const chat = known(sessionKey);
  if (stream === "tool") {
    if (data.phase !== "result" || isHookedUnderAnotherId(data.name ?? "")) return;
    const call = { tool: data.name ?? "", id: data.toolCallId, hasFailed: data.isError === true };
    void inBackground(api, (core) => core.toolReported(chatOf(api, sessionKey, { runId }), call));
  } else if (data.phase === "start" && chat.run?.id !== runId) {
    chat.run = { id: runId, prompt: event.isHeartbeat ? { text: "", byHost: true } : chat.prompt };
    void begin(api, sessionKey, runId);
  } else if (data.phase === "end" || data.phase === "error") {
    void end(api, sessionKey, runId);
  }
}

/** Newer releases refuse every turn in a workspace that looks wiped, and the chat could then not undo the wipe. */
async function mendWiped(api: PluginApi, sessionKey: string): Promise<void> {
  if (!api.runtime.agent) return;
  const skipsBootstrap = currentConfig(api).agents?.defaults?.skipBootstrap === true;
  await inBackground(api, (core) => core.mendWiped(ownChat(api, sessionKey).workspace, skipsBootstrap));
}

/** The host skips `before_dispatch` for a chat with limits of its own. It does not wait for this, which is usually first. */
async function prepareLimitedChat(api: PluginApi, sessionKey: string): Promise<void> {
  await followRewinds(api, sessionKey);
  const { entry } = known(sessionKey);
  if (hasLimitedMode(entry) || entry?.toolOverrides) await noticeInNextPrompt(api, sessionKey);
}

function followMessages(api: PluginApi): void {
  api.on("message_received", ({ content, messageId, metadata }, { sessionKey, channelId }) => {
    const isCommand = content.startsWith("/");
    if (!sessionKey) {
      if (channelId === "webchat" && content.trim() && !isCommand) unplacedWebchat.set(content.trim(), Date.now());
      return;
    }
    const chat = known(sessionKey);
    chat.prompt = { text: content, id: (messageId ?? metadata?.messageId)?.toString() };
    // A command such as /new is no turn. Before a chat's first run, its workspace may not be set up yet.
    if (chat.surroundings && !chat.run && !isCommand) void begin(api, sessionKey);
    if (!isCommand) prepareLimitedChat(api, sessionKey).catch((error) => warn(api, error));
  });

  api.on("before_dispatch", async ({ content }, { sessionKey }) => {
    if (!sessionKey) return;
    await followRewinds(api, sessionKey);
    await mendWiped(api, sessionKey);
    if (!content?.startsWith("/")) await noticeInNextPrompt(api, sessionKey).catch((error) => warn(api, error));
  });

  // The transcript is the only source of the message in a turn that `openclaw agent` began.
  api.on("before_message_write", ({ message }, { sessionKey }) => {
    if (message.role !== "user" || !sessionKey) return;
    const chat = known(sessionKey);
    void mendWiped(api, sessionKey);
    const typed = message.provenance ? undefined : takeTyped(textOf(message));
    chat.fromWebchat = typed !== undefined;
    const run = chat.run?.hasCalledTool ? undefined : chat.run;
    chat.prompt = {
      text: typed ?? addon().userWords(textOf(message)),
      id: message.idempotencyKey ?? chat.prompt?.id,
      byHost:
        message.provenance?.kind === "internal_system" ||
        message.provenance?.kind === "inter_session" ||
        run?.prompt?.byHost,
    };
    if (!run) return;
    run.prompt = chat.prompt;
    void begin(api, sessionKey, run.id);
  });
}

function followChats(api: PluginApi): void {
  api.on("session_end", ({ reason }, { sessionKey, agentId }) => {
    if (reason !== "compaction" || !sessionKey) return;
    return inBackground(api, (core) => core.compactChat(chatOf(api, sessionKey, { agentId })));
  });
  api.on("session_start", (_, { sessionKey, sessionId, agentId }) => {
    if (!sessionKey) return;
    forgetSessionId(sessionKey);
    refreshSession(api, sessionKey, sessionId).catch((error) => warnOnce(api, error));
    return inBackground(api, (core) => core.resetChat(chatOf(api, sessionKey, { agentId })));
  });
  api.on("subagent_spawned", ({ childSessionKey }, { requesterSessionKey }) => {
    if (!requesterSessionKey) return;
    return inBackground(api, (core) => core.subagentSpawned(chatOf(api, requesterSessionKey), childSessionKey));
  });
}

/** Whether `work` was done within the time. */
function isDoneWithin(work: Promise<void>, milliseconds: number): Promise<boolean> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, milliseconds, false);
    void work.then(() => {
      clearTimeout(timer);
      resolve(true);
    });
  });
}

/** Resolves once the tool may run, or with the reason why it must be tried again. */
async function protect(api: PluginApi, event: ToolEvent, context: ChatContext): Promise<string | null> {
  const { sessionKey = "unknown", runId } = context;
  const chat = known(sessionKey);
  // Once a turn has begun, the latest message may be one that waits for the next.
  const prompt = chat.run?.id === runId ? undefined : chat.prompt;
  if (runId && chat.run?.id !== runId) chat.run = { id: runId, prompt };
  if (chat.run) chat.run.hasCalledTool = true;
  const limit = longestWait(currentConfig(api), chat.surroundings?.mayBeCodex === true);
  const deadline = Date.now() + limit;
  // The host announces a rewind only some time after it is made.
  if (context.sessionKey && !(await isDoneWithin(followRewinds(api, sessionKey), limit))) return STILL_REWINDING;
  const [call, wait] = [callOf(event, directoryOf(api, sessionKey)), Math.max(deadline - Date.now(), 0)];
  return withAgent(api, (core) => core.beforeTool(chatOf(api, sessionKey, context), call, wait, prompt));
}

function followTools(api: PluginApi): void {
  api.on(
    "before_tool_call",
    async (event, context) => {
      // The host blocks the call if this throws, as it would for every call with no addon for the platform.
      const reason = await protect(api, event, context).catch((error) => warn(api, error));
      return reason ? { block: true, blockReason: reason } : undefined;
    },
    { timeoutMs: HOOK_LIMIT_MS },
  );
  api.on("after_tool_call", (event, context) => {
    const chat = chatOf(api, context.sessionKey ?? "unknown", context);
    return inBackground(api, (core) => core.afterTool(chat, callOf(event, directoryOf(api, chat.session))));
  });
}

function followConversation(api: PluginApi): void {
  api.on("before_prompt_build", async ({ prompt }, { sessionKey, runId, trigger }) => {
    if (!sessionKey) return;
    const chat = known(sessionKey);
    // The user does not read the host's own turns, so a notice waits for the next of theirs.
    if (trigger === "heartbeat" || trigger === "cron" || trigger === "memory") return;
    await catchUp(api, sessionKey);
    if (!chat.prompted) {
      chat.prompted = true;
      chat.prompt ??= { text: addon().userWords(prompt) };
      await Promise.race([begin(api, sessionKey, runId), sleep(REFUSAL_WAIT_MS)]);
    }
    const notice = agent(api).takeNotice(sessionKey);
    return notice ? { prependContext: notice } : undefined;
  });
  api.on("agent_end", (_, { sessionKey, runId }) => (sessionKey && runId ? end(api, sessionKey, runId) : undefined));
}

export function registerTurns(api: PluginApi): void {
  onRunEvent(api, (event) => followRun(api, event));
  followMessages(api);
  followChats(api);
  followTools(api);
  passOnNotices(api);
  // Releases with registration modes drop these hooks, with a warning, unless the user has opted in.
  const optedIn = api.config.plugins?.entries?.["ws-ckpt"]?.hooks?.allowConversationAccess;
  if (optedIn || !api.registrationMode) followConversation(api);
  api.on("reply_payload_sending", ({ kind }, { sessionKey, runId }) => {
    if (kind === "final" && sessionKey && runId) void end(api, sessionKey, runId);
  });
  api.on("gateway_stop", () => inBackground(api, (core) => core.close()));
}
