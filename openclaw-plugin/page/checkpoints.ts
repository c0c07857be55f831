// What the plugin's gateway methods answer.

export interface Change {
  path: string;
  kind: "added" | "modified" | "removed" | "renamed";
  old_path: string | null;
  patch: string | null;
}

export interface ChangeList {
  /** The first of `changeCount`. */
  changes: Change[];
  changeCount: number;
}

/** A turn of this chat that changed files, or a snapshot that belongs to none. */
export interface Entry extends ChangeList {
  kind: "turn" | "baseline" | "edits" | "named" | "other_chat" | "before_restore" | "restored";
  /** The snapshot that holds the workspace as the entry left it, or `turn` for one that changed only other folders. */
  snapshot: string;
  /** For a turn, its id, which stays the same while the turn goes on. */
  turn: string | null;
  at: number;
  message: string | null;
  /** For a turn, the host's id of the message that began it. */
  messageId: string | null;
  undone: boolean;
}

export interface Timeline {
  workspace: string;
  /** The chat works in a sandbox's folder or a worktree, and not in `workspace`. */
  elsewhere: boolean;
  entries: Entry[];
}

export interface Restore extends ChangeList {
  kept: { path: string; why: string }[];
  /** Why the restore cannot be done as asked. Only a preview has it. */
  conflict: string | null;
  warning: string | null;
  safety: string | null;
}

/** Undo the turn that ended in a snapshot, go back to a snapshot, or take back the latest of these. */
export type RestoreTarget = { undo: string } | { to: string } | { redo: true };
