/// <reference types="node" />

/** What a call throws or rejects with. The message names the cause and the way out. */
export interface WsCkptError extends Error {
  code:
    | "not_found"
    | "ambiguous"
    | "exists"
    | "invalid"
    | "refused"
    | "conflict"
    | "busy"
    | "store_full"
    | "corrupt"
    | "io"
    | "internal";
  /** The workspace's paths that the failure is about. */
  paths: string[];
  /** For a conflict, the later snapshots that changed those paths. */
  snapshots: string[];
}

export interface CheckpointOptions {
  message?: string;
  metadata?: Record<string, unknown>;
  pin?: boolean;
  ifChanged?: boolean;
}

export interface ListOptions {
  limit?: number;
  before?: string;
  /** Only those from this time on, such as `2h`, `yesterday` or `2027-01-02T15:00`. */
  since?: string;
  /** Also the states between the steps of an agent's turn. */
  steps?: boolean;
}

export interface LogOptions extends Omit<ListOptions, "steps"> {
  patch?: boolean;
}

export interface TurnsOptions extends Pick<ListOptions, "limit" | "since"> {
  /** Only the turns that worked in this workspace. */
  workspace?: string;
}

export interface DiffOptions {
  paths?: string[];
  patch?: boolean;
}

export interface RollbackOptions {
  paths?: string[];
  preview?: boolean;
  includeGit?: boolean;
  /** A preview's `plan`. The restore fails with `conflict` if it would now do anything else. */
  expect?: string;
}

export interface RedoOptions {
  preview?: boolean;
  /** What to do with a path that was changed again and cannot be merged. The default is `fail`. */
  conflicts?: "fail" | "keep" | "overwrite";
  /** A preview's `plan`. The restore fails with `conflict` if it would now do anything else. */
  expect?: string;
}

export interface UndoOptions extends RedoOptions {
  paths?: string[];
}

/** A message as OpenClaw's own history shows it. A reset or a compaction is a `system` message with a `kind`. */
export interface HistoryMessage {
  role: string;
  content?: string | { type: string; text?: string; [field: string]: unknown }[];
  timestamp?: number;
  senderLabel?: string;
  __openclaw: { seq: number; id?: string; kind?: "reset" | "compaction"; truncated?: true; reason?: string };
  [field: string]: unknown;
}

export interface HistoryPage {
  sessionKey: string;
  sessionId: string | null;
  sessionIdsMerged: string[];
  messages: HistoryMessage[];
  hasMore: boolean;
  oldestSeq: number | null;
  newestSeq: number | null;
  epoch: string;
  damagedLines: number;
  warnings: string[];
}

/** A tool, as a host registers it. */
export interface ToolSpec {
  name: string;
  label: string;
  description: string;
  /** A JSON Schema. */
  parameters: object;
  /** It must not run beside another tool call. */
  sequential: boolean;
  /** It is only for the owner, in a chat that has a file or shell tool. */
  restricted: boolean;
}

/** Values from the plugin's entry in OpenClaw's config. */
export interface AgentSettings {
  autoCheckpoint?: boolean;
  followAgent?: boolean;
  followRewind?: boolean;
  workspace?: string;
}

/** Who a hook or a tool call is for. */
export interface Chat {
  /** The session key. */
  session: string;
  /** The agent's own folder. A configured workspace takes its place. */
  workspace: string;
  /** The agent that a workspace set by tool applies to. */
  agent?: string;
  /** When this changes, a new chat has begun. */
  sessionId?: string;
  /** When this changes, a new turn has begun. */
  run?: string;
  /** For a subagent, the key of the chat that it works for, unless `subagentSpawned` has told that. */
  parent?: string;
  /** The id of the process that will report a step's end, if that is not this one. */
  owner?: number;
  /** The folders in which the host refuses to run once they look wiped. */
  guarded?: string[];
  sandboxed?: boolean;
  /** The backend that holds the files, when they are not on this machine. */
  remote?: string;
}

export interface Call {
  tool: string;
  id?: string;
  arguments?: unknown;
  /** The part of its result that is data. */
  result?: unknown;
  hasFailed?: boolean;
  /** The directory that it starts in, if that is not the chat's `workspace`. */
  directory?: string;
}

/** The message that begins a turn. */
export interface Prompt {
  text: string;
  id?: string;
  /** The host started the turn itself, as for a heartbeat. */
  byHost?: boolean;
}

export interface Access {
  owner: boolean;
  /** The chat has a file or shell tool. */
  fileTools: boolean;
  /** The host's cap on a result. The default is 16,000. */
  maxChars?: number;
}

export interface ToolResult {
  text: string;
  isError: boolean;
  code?: WsCkptError["code"];
  /** Files were rewritten. */
  restored: boolean;
  /** The folder that the call was for. */
  workspace: string;
}
