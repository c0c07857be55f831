// Gets the core's notices, such as a failed snapshot or a restore from outside the chat, before the model's eyes.
import { setTimeout as sleep } from "node:timers/promises";
import { agent, inBackground, warn } from "./agent.ts";
import { chatOf } from "./chats.ts";
import type { ChatContext, PluginApi, ToolOutput } from "./host.ts";

/** How long a message waits for a store that is busy. A notice that comes later goes with a tool's result. */
const CATCH_UP_MS = 500;

export function catchUp(api: PluginApi, sessionKey: string): Promise<void> {
  const caughtUp = inBackground(api, (core) => core.catchUp(chatOf(api, sessionKey)));
  return Promise.race([caughtUp, sleep(CATCH_UP_MS, undefined, { ref: false })]);
}

/** Puts the notice into the prompt that the host is about to build, which takes no opt-in. */
export async function noticeInNextPrompt(api: PluginApi, sessionKey: string): Promise<void> {
  const { system } = api.runtime;
  if (!system) return;
  await catchUp(api, sessionKey);
  const text = agent(api).takeNotice(sessionKey);
  if (!text) return;
  const injection = await api.session?.workflow
    ?.enqueueNextTurnInjection?.({ sessionKey, text })
    .catch((error) => warn(api, error));
  if (!injection?.enqueued) system.enqueueSystemEvent(text, { sessionKey, agentId: chatOf(api, sessionKey).agent });
}

function withNotice<T extends ToolOutput>(api: PluginApi, output: T, { sessionKey }: ChatContext): T | undefined {
  try {
    const notice = sessionKey && agent(api).takeNotice(sessionKey);
    return notice ? { ...output, content: [...output.content, { type: "text", text: notice }] } : undefined;
  } catch (error) {
    // The host would put an error in place of the tool's result.
    return warn(api, error);
  }
}

export function passOnNotices(api: PluginApi): void {
  api.registerAgentToolResultMiddleware?.(
    (event, context) => {
      const result = withNotice(api, event.result, context);
      return result && { result };
    },
    { runtimes: ["openclaw"] },
  );
  // Without the middleware, the model reads the stored result in its next turn.
  api.on("tool_result_persist", (event, context) => {
    const message = withNotice(api, event.message, context);
    return message && { message };
  });
}
