// Tells the core when a chat has moved to another branch. Each rewind or switch gives the chat a new session id, and
// the old session keeps the branch that was active, so comparing the two shows what was left and what was entered.
import { withAgent } from "./agent.ts";
import { chatOf, guarded, known, refreshSession } from "./chats.ts";
import { warnOnce } from "./errors.ts";
import type { PluginApi } from "./host.ts";
import { onBranchChanged, openTranscripts } from "./host-features.ts";
import { marksOnlyIn } from "./transcript.ts";

/** Runs `work` after the chat's earlier rewinds, and holds back its later ones, its messages and its tool calls. */
export function inRewindQueue<T>(sessionKey: string, work: () => Promise<T>): Promise<T> {
  const chat = known(sessionKey);
  const done = Promise.resolve(chat.rewinds).then(work);
  chat.rewinds = done.catch(() => undefined);
  return done;
}

/** Only for work in the rewind queue. With `keepsFiles`, the setting `followRewind` does not apply. */
export async function reportBranchChange(api: PluginApi, sessionKey: string, keepsFiles = false): Promise<void> {
  const chat = known(sessionKey);
  const { sessionId, previousSessionId } = (await refreshSession(api, sessionKey)) ?? {};
  const earlierId = chat.reportedSessionId ?? previousSessionId;
  if (sessionId && earlierId && earlierId !== sessionId) {
    const transcripts = await openTranscripts(api, sessionKey);
    const events = await transcripts.events(sessionId);
    // Files must not change now for a rewind that was made before this gateway started.
    const isNews = chat.reportedSessionId || Date.parse(events[0]?.timestamp ?? "") >= performance.timeOrigin;
    if (isNews && events.some((event) => event.type === "leaf")) {
      const [before, now] = [await transcripts.activeBranch(earlierId), await transcripts.activeBranch(sessionId)];
      // A reset or a compaction may make a new session too, but only a rewind copies the messages that it drops.
      const copied = new Set(events.map((event) => event.id));
      const dropped = before.filter((message) => copied.has(message.entryId));
      const rewind = { left: marksOnlyIn(dropped, now), entered: marksOnlyIn(now, before), keepsFiles };
      await withAgent(api, (core) => core.hostRewound(guarded(api, chatOf(api, sessionKey)), rewind));
    }
  }
  chat.reportedSessionId = sessionId;
}

/** Resolves once the core has dealt with every rewind so far. After a failure, the next call tries again. */
export function followRewinds(api: PluginApi, sessionKey: string): Promise<void> {
  return inRewindQueue(sessionKey, () => reportBranchChange(api, sessionKey)).catch((error) => warnOnce(api, error));
}

export function registerHostRewinds(api: PluginApi): void {
  onBranchChanged(api, (sessionKey) => followRewinds(api, sessionKey));
}
