// Reads what a rewind needs from the host's transcripts. A transcript is a tree, in which each event names its parent.
import type { TranscriptEvent, TranscriptMessage } from "./host.ts";

type Messages = { message?: TranscriptMessage }[];

/** The ids by which the core may know the turn that a message is part of. */
function marksOf({ role, idempotencyKey, content, toolCallId, __openclaw }: TranscriptMessage): unknown[] {
  // A web client's message is announced by the id of its run, and stored as `RUN:user`.
  if (role === "user") return [idempotencyKey, idempotencyKey?.replace(/:user$/, ""), __openclaw?.transport?.messageId];
  const calls = Array.isArray(content) ? content.filter((block) => block.type === "toolCall") : [];
  return [toolCallId, ...calls.map((call) => call.id)];
}

function allMarks(messages: Messages): Set<string> {
  const marks = messages.flatMap(({ message }) => (message ? marksOf(message) : []));
  return new Set(marks.flatMap((mark) => (mark ? String(mark) : [])));
}

/** The marks of `these` that `others` lack. Some models number their calls afresh in each turn, so marks can repeat. */
export function marksOnlyIn(these: Messages, others: Messages): string[] {
  const excluded = allMarks(others);
  return [...allMarks(these)].filter((mark) => !excluded.has(mark));
}

/** The host accepts a rewind or a switch to such an event, but leaves the chat where it is. */
export function isBeforeReset(events: TranscriptEvent[], eventId: string): boolean {
  return events.findIndex(({ id }) => id === eventId) < events.findLastIndex(({ type }) => type === "reset");
}

/** The latest child of each event. A `leaf` event only moves the end of the active branch, and stands for its target. */
function latestChildren(events: TranscriptEvent[]): Map<string, string> {
  const targets = new Map<string, string | null | undefined>();
  const children = new Map<string, string>();
  for (const { type, id, parentId, targetId } of events) {
    const parent = parentId && targets.has(parentId) ? targets.get(parentId) : parentId;
    if (id && type === "leaf") targets.set(id, targetId);
    else if (id && parent) children.set(parent, id);
  }
  return children;
}

/**
 * How to make `eventId` the end of the active branch again. The host switches only to the tip of a branch, so an event
 * at which an earlier rewind had stopped is reached by a switch to a tip below it, and a rewind from there.
 */
export function routeTo(events: TranscriptEvent[], eventId: string): { tip: string; rewindBefore?: string } {
  const children = latestChildren(events);
  const path = new Set([eventId]);
  // A set that grows is iterated to its new end, and a damaged transcript with a cycle adds nothing new.
  for (const id of path) path.add(children.get(id) ?? id);
  return { tip: [...path].at(-1) ?? eventId, rewindBefore: children.get(eventId) };
}
