// Offers the whole history of chats through the gateway, and keeps note of which sessions each chat has had.
import type { History } from "ws-ckpt";
import { addon, shared } from "./addon.ts";
import { warnOnce } from "./errors.ts";
import { registerMethod } from "./gateway-method.ts";
import type { ChatContext, PluginApi } from "./host.ts";
import { currentConfig } from "./host-config.ts";

type Session = Pick<ChatContext, "sessionKey" | "sessionId"> & { sessionFile?: string };

/** One handle for all copies of the plugin, so that a page waits for what a hook has just recorded. */
export function history(api: PluginApi): History {
  const stateDir = api.runtime.state.resolveStateDir();
  const sessionStore = (currentConfig(api) as { session?: { store?: string } }).session?.store;
  const open = () => new (addon().History)(stateDir, sessionStore ? { sessionStore } : {});
  return shared(`history ${stateDir} ${sessionStore}`, open);
}

export function registerHistory(api: PluginApi): void {
  // The addon checks the parameters, which it takes by name too.
  registerMethod(api, "chat.history.paged", "operator.read", ({ sessionKey, limit, before }) =>
    history(api).page({ sessionKey, limit, before } as never),
  );
  registerMethod(api, "chat.history.message", "operator.read", ({ sessionKey, seq }) =>
    history(api).message({ sessionKey, seq } as never, undefined as never),
  );

  async function record({ sessionKey, sessionId, sessionFile }: Session): Promise<undefined> {
    try {
      await history(api).record(sessionKey, { sessionId, sessionFile });
    } catch (error) {
      warnOnce(api, error);
    }
  }
  function note(event: object, context: ChatContext): Promise<undefined> | undefined {
    const session: Session = { ...context, ...event };
    return session.sessionKey ? record(session) : undefined;
  }

  api.on("gateway_start", () => record({}));
  api.on("before_reset", note);
  api.on("session_start", note);
  api.on("session_end", note);
  // Some resets fire no hook, so every turn records its session while the host still names it.
  api.on("before_message_write", ({ message }, context) => void (message.role === "user" && note({}, context)));
  // This hook names the session even before the host has stored it. Newer releases keep it behind an opt-in.
  if (!api.registrationMode) api.on("before_prompt_build", (_, context) => void note({}, context));
}
