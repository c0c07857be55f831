// Gets the core's notices, such as a failed snapshot or a restore from outside the chat, before the model's eyes.
import { setTimeout as sleep } from "node:timers/promises";
import { agent, inBackground } from "./agent.ts";
import { chatOf } from "./chats.ts";
import { warn } from "./errors.ts";
import type { ChatContext, PluginApi, ToolOutput } from "./host.ts";
import { addToNextPrompt } from "./host-features.ts";

/** How long a message waits for a store that is busy. A notice that comes later goes with a tool's result. */
const CATCH_UP_MS = 500;

export function catchUp(api: PluginApi, sessionKey: string): Promise<void> {
  const caughtUp = inBackground(api, (core) => core.catchUp(chatOf(api, sessionKey)));
  return Promise.race([caughtUp, sleep(CATCH_UP_MS, undefined, { ref: false })]);
}

/** Puts the notice into the prompt that the host is about to build, which takes no opt-in. */
export async function noticeInNextPrompt(api: PluginApi, sessionKey: string): Promise<void> {
  await catchUp(api, sessionKey);
  await addToNextPrompt(api, sessionKey, () => agent(api).takeNotice(sessionKey));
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
    // Codex discards what the middleware makes of its own tools' results, so a notice put there would be lost.
    { runtimes: ["openclaw"] },
  );
  // Without the middleware, the model reads the stored result in its next turn.
  api.on("tool_result_persist", (event, context) => {
    const message = withNotice(api, event.message, context);
    return message && { message };
  });
}
