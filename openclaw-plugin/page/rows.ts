// Lays a chat's messages and its timeline entries out as one list of rows.
import type { Entry } from "./checkpoints.ts";
import type { Block, Message } from "./history-client.ts";

export interface ToolUse {
  call?: Block;
  /** The message that holds the call. */
  caller?: Message;
  result?: Message;
}

export type Row = { key: string } & (
  | { kind: "start" }
  | { kind: "message" | "divider"; message: Message }
  | { kind: "tools"; uses: ToolUse[] }
  | { kind: "entry"; entry: Entry }
  | { kind: "live"; message: Message }
);

export function blocksOf({ content = [] }: Message): Block[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

export function textOf(message: Message): string {
  const shown = blocksOf(message).filter(({ type }) => !["toolCall", "thinking"].includes(type));
  return shown.map(({ type, text }) => text ?? `[${type}]`).join("\n\n");
}

const isDivider = (message: Message): boolean => message.role === "system" && Boolean(message.__openclaw?.kind);
const opensTurn = (message: Message | undefined): boolean =>
  message !== undefined && (message.role === "user" || isDivider(message));

function endOfTurn(messages: Message[], from: number): number {
  let index = from;
  while (index < messages.length && !opensTurn(messages[index])) index++;
  return index;
}

/** For an entry with no message of its own: the index of the message before which an entry goes, given how many messages are older than it. */
function place(entry: Entry, messages: Message[], older: number): number {
  let index = older;
  if (entry.kind === "turn") {
    while (opensTurn(messages[index - 1])) index--;
    index = endOfTurn(messages, index);
  } else if ((entry.kind === "edits" || entry.kind === "baseline") && index > 0) {
    // These are saved as a turn begins, and hold what was there before it.
    const inTurn = opensTurn(messages[index - 1]) || (index < messages.length && !opensTurn(messages[index]));
    if (!inTurn) return index;
    do index--;
    while (index > 0 && !opensTurn(messages[index]));
    if (isDivider(messages[index] as Message)) index++;
  }
  return index;
}

/** `entries` are in order of time. */
function placeAll(entries: Entry[], messages: Message[]): Map<number, Entry[]> {
  const places = new Map<number, Entry[]>();
  const afterId = new Map(messages.map((message, index) => [message.idempotencyKey, index + 1]));
  let older = 0;
  for (const entry of entries) {
    while (older < messages.length && (messages[older]?.timestamp ?? 0) <= entry.at) older++;
    const afterItsMessage = entry.messageId ? afterId.get(entry.messageId) : undefined;
    const index = afterItsMessage === undefined ? place(entry, messages, older) : endOfTurn(messages, afterItsMessage);
    places.set(index, [...(places.get(index) ?? []), entry]);
  }
  return places;
}

export function layOut(messages: Message[], entries: Entry[]): Row[] {
  const rows: Row[] = [];
  const places = placeAll(entries, messages);
  const calls = new Map<string | undefined, ToolUse>();
  const addEntries = (index: number) => {
    for (const entry of places.get(index) ?? [])
      rows.push({ key: `${entry.kind} ${entry.snapshot}`, kind: "entry", entry });
  };
  const addUse = (key: string, use: ToolUse) => {
    const last = rows.at(-1);
    if (last?.kind === "tools") last.uses.push(use);
    else rows.push({ key: `tools ${key}`, kind: "tools", uses: [use] });
  };
  messages.forEach((message, index) => {
    addEntries(index);
    const key = `${message.__openclaw?.seq ?? message.role} ${message.timestamp}`;
    if (message.role === "toolResult") {
      const use = calls.get(message.toolCallId);
      if (use) use.result = message;
      else addUse(key, { result: message });
      return;
    }
    if (isDivider(message)) rows.push({ key, kind: "divider", message });
    else if (textOf(message).trim() || message.errorMessage) rows.push({ key, kind: "message", message });
    for (const call of blocksOf(message).filter(({ type }) => type === "toolCall")) {
      const use = { call, caller: message };
      calls.set(call.id, use);
      addUse(key, use);
    }
  });
  addEntries(messages.length);
  return rows;
}
