// The rows that come from snapshots: what a turn changed, and the snapshots between turns.
import type { ComponentChildren, JSX } from "preact";
import type { Chat } from "./chat.ts";
import type { Change, Entry, RestoreTarget } from "./checkpoints.ts";
import { Diff } from "./diff.tsx";
import { count, Fold, Path, Problem, Time, useLoaded } from "./parts.tsx";

interface Props {
  chat: Chat;
  entry: Entry;
  onRestore(target: RestoreTarget): void;
}

const MARKS = { added: "A", modified: "M", removed: "D", renamed: "R" };

export function ChangeLabel({ change }: { change: Change }): JSX.Element {
  return (
    <>
      <abbr class={`mark ${change.kind}`} title={change.kind}>
        {MARKS[change.kind]}
      </abbr>
      <span>
        {change.old_path && (
          <>
            <Path path={change.old_path} /> →{" "}
          </>
        )}
        <Path path={change.path} />
      </span>
    </>
  );
}

function FileDiff({ chat, entry, change }: { chat: Chat; entry: Entry; change: Change }): ComponentChildren {
  const { value, problem } = useLoaded(entry.at, () => chat.changes(entry, change.path));
  if (!value) return problem ? <Problem text={problem} /> : <p class="note">Loading…</p>;
  const diffs = value.flatMap(({ patch }) => (patch ? <Diff key={patch} patch={patch} /> : []));
  return diffs.length > 0 ? diffs : <p class="note">No lines to compare: not text, too large, or the same.</p>;
}

function Files({ chat, entry }: Omit<Props, "onRestore">): JSX.Element {
  const id = `${entry.kind} ${entry.turn ?? entry.snapshot}`;
  const all = chat.unfolded.has(`all ${id}`);
  const { value, problem } = useLoaded(all && `${entry.at} ${entry.changeCount}`, async () =>
    all ? chat.changes(entry) : undefined,
  );
  const changes = value ?? entry.changes;
  const more = entry.changeCount - changes.length;
  return (
    <div class="files">
      {changes.map((change) => (
        <Fold
          key={change.path}
          chat={chat}
          id={`${id}/${change.path}`}
          class="file"
          summary={<ChangeLabel change={change} />}
        >
          {() => <FileDiff chat={chat} entry={entry} change={change} />}
        </Fold>
      ))}
      {more > 0 && value && <p class="note">and {more.toLocaleString()} more</p>}
      {more > 0 && !value && (
        <button type="button" class="link note" onClick={() => chat.setUnfolded(`all ${id}`, true)}>
          Show {more.toLocaleString()} more
        </button>
      )}
      <Problem text={problem} />
    </div>
  );
}

function Actions({ chat, entry, onRestore }: Props): JSX.Element | null {
  if (!chat.gateway.scopes.includes("operator.admin")) return null;
  return (
    <div class="actions">
      {entry.kind === "turn" && !entry.undone && (
        <button type="button" onClick={() => onRestore({ undo: entry.snapshot })}>
          Undo this turn
        </button>
      )}
      {entry.snapshot !== entry.turn && (
        <button type="button" onClick={() => onRestore({ to: entry.snapshot })}>
          Restore to here
        </button>
      )}
    </div>
  );
}

function titleOf({ kind, snapshot, changeCount }: Entry): string {
  return {
    turn: "",
    baseline: changeCount > 0 ? "Edits outside the chat" : "Workspace saved",
    edits: "Edits outside the chat",
    named: `Checkpoint “${snapshot}”`,
    other_chat: "Another chat",
    before_restore: "Saved before a restore",
    restored: "Files restored",
  }[kind];
}

export function EntryRow(props: Props): JSX.Element {
  const { chat, entry } = props;
  if (entry.kind === "turn") {
    return (
      <section class={entry.undone ? "turn undone" : "turn"} aria-label="File changes of this turn">
        <header>
          <b>{count(entry.changeCount, "file")} changed</b>
          {entry.undone && <span class="badge">Undone</span>}
          <Actions {...props} />
        </header>
        <Files chat={chat} entry={entry} />
      </section>
    );
  }
  const quoted = entry.kind === "named" || entry.kind === "other_chat";
  const summary = (
    <>
      <b>{titleOf(entry)}</b>
      <span class="names">{quoted && entry.message}</span>
      {entry.changeCount > 0 && <span>{count(entry.changeCount, "file")}</span>}
      <Time at={entry.at} />
    </>
  );
  return (
    <Fold chat={chat} id={`snapshot ${entry.snapshot}`} class={`snapshot ${entry.kind}`} summary={summary}>
      {() => (
        <section class="turn">
          <header>
            <code>{entry.snapshot}</code>
            <Actions {...props} />
          </header>
          <Files chat={chat} entry={entry} />
        </section>
      )}
    </Fold>
  );
}
