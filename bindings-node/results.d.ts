// What `Workspace` returns. Generated from `core/src/api/results.rs`; do not edit.

/** A path that a snapshot left out, or that a restore left alone. */
export interface Skipped {
  path: string;
  reason: "ignored" | "cache" | "special" | "unreadable" | "too_large" | "too_deep" | "open_in_host" | "database_in_use" | "changed" | "occupied" | "mounted" | "in_use" | "derived" | "moved" | "remote" | "ref_format" | "new_work" | "internal" | "git";
}

/** How many paths a snapshot changed. */
export interface Snapshot {
  id: string;
  /** The head that this snapshot was made on. It may have been deleted since. */
  parent: string | null;
  createdAt: string;
  message: string | null;
  metadata: Record<string, unknown> | null;
  pinned: boolean;
  added: number;
  modified: number;
  removed: number;
  renamed: number;
  skipped: Skipped[];
  /** What to tell the user when the snapshot is incomplete: what is missing, and what to do about it. */
  warning: string | null;
}

/** One path that differs. A folder is listed only when it is empty, or its own mode or owner changed. */
export interface Change {
  path: string;
  kind: "added" | "modified" | "removed" | "renamed";
  oldPath: string | null;
  /** The change in the format of `git diff`, when that was asked for. */
  patch: string | null;
}

/** What a rollback, an undo or a redo did, or in a preview what it would do. */
export interface Restore {
  /** The snapshot that was restored or undone. For a redo, the target of the restore that was taken back. */
  target: string;
  changes: Change[];
  /** The paths that exist and were left alone. */
  kept: Skipped[];
  /** The changed files in which later edits were kept. */
  merged: string[];
  /** What is gone and is in no snapshot, with the reason why it was not saved. */
  lost: Skipped[];
  /** The paths that could not be merged, and were kept or overwritten as the caller asked. */
  conflicts: string[];
  /** A token for exactly these changes. Give a preview's as `expect`. */
  plan: string;
  /** The snapshot of the state before the restore. A preview has none. */
  safety: string | null;
}

/** One change in a path's history. */
export interface Version {
  /** The snapshot that has this version. For a removal, the first one without it. */
  snapshot: Snapshot;
  change: Change;
}

/** A file, link or folder of a snapshot. */
export interface PathInfo {
  path: string;
  kind: "file" | "link" | "folder" | "left_out";
  /** In bytes, for a file or a link. */
  size: number | null;
  /** The permission bits. */
  mode: number | null;
  /** Why it was left out, if it was. */
  reason: "ignored" | "cache" | "special" | "unreadable" | "too_large" | "too_deep" | "open_in_host" | "database_in_use" | "changed" | "occupied" | "mounted" | "in_use" | "derived" | "moved" | "remote" | "ref_format" | "new_work" | "internal" | "git" | null;
}

/** What `delete` or `cleanup` removed. */
export interface Removal {
  deleted: string[];
  freedBytes: number;
}

export interface InterruptedRestore {
  target: string;
  safety: string;
}

/** The settings in force. */
export interface Settings {
  /** Whether checkpoints apply the two rules below. False when neither is set. */
  autoCleanup: boolean;
  maxSnapshots: number | null;
  maxAge: string | null;
  maxStoreSize: number;
}

export interface Status {
  workspace: string;
  /** False when the folder has moved or gone. */
  workspaceExists: boolean;
  store: string;
  snapshots: number;
  head: string | null;
  storeBytes: number;
  diskFreeBytes: number;
  /** What head left out. */
  skipped: Skipped[];
  scan: "watcher" | "walk";
  scanReason: string;
  interruptedRestore: InterruptedRestore | null;
  settings: Settings;
  warnings: string[];
}

/** A store found whole. Damage is a `corrupt` error that names the snapshots and paths hit. */
export interface Verified {
  snapshots: number;
  objects: number;
  bytes: number;
}

/** An agent's turn that ran something which may write. Its paths are absolute. */
export interface TurnInfo {
  /** Names the turn in all its folders. */
  id: string;
  /** The host's key for its chat. */
  chat: string;
  /** Its number in that chat, as in `turn:N`. */
  turn: number;
  beganAt: string;
  /** The host started it, as for a heartbeat or a schedule. */
  byHost: boolean;
  message: string | null;
  messageId: string | null;
  /** Short labels of its first steps that may write. */
  ran: string[];
  /** The chat's own workspace. */
  workspace: string;
  /** The workspaces in which it has snapshots. `/` stands for the loose paths. */
  folders: string[];
  /** Its latest snapshot in the workspace that was asked about, or else in the chat's own. */
  snapshot: string | null;
  /** Without caches and logs. */
  changed: string[];
  /** The ids of the snapshots that may be its work too. */
  uncertain: string[];
  /** What its steps named that could not be saved. */
  unsaved: string[];
  undone: boolean;
}
