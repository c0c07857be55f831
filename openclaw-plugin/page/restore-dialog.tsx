// Shows what a restore would do, does it when told to, and then offers to take it back.
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Chat } from "./chat.ts";
import type { Restore, RestoreTarget } from "./checkpoints.ts";
import { ChangeLabel } from "./entries.tsx";
import { count, Path, Problem, useLoaded } from "./parts.tsx";

function Outcome({ restore, done }: { restore: Restore; done: boolean }): JSX.Element {
  const { changes, changeCount, kept, conflict, warning } = restore;
  if (conflict) return <Problem text={conflict} />;
  return (
    <>
      <p>
        {changeCount === 0 ? "No file" : count(changeCount, "file")} {done ? "changed." : "will change."}
        {!done && changeCount > 0 && " The present state is saved first, so you can take this back."}
      </p>
      <Problem text={warning} />
      <ul>
        {changes.map((change) => (
          <li key={change.path}>
            <ChangeLabel change={change} />
          </li>
        ))}
        {changeCount > changes.length && <li>and {(changeCount - changes.length).toLocaleString()} more</li>}
      </ul>
      {kept.length > 0 && <h3>{done ? "Left as it was" : "Will be left as it is"}</h3>}
      <ul>
        {kept.map(({ path, why }) => (
          <li key={path} class="kept">
            <Path path={path} /> <span>{why}</span>
          </li>
        ))}
      </ul>
    </>
  );
}

export function RestoreDialog(props: { chat: Chat; target: RestoreTarget; onClose(): void }): JSX.Element {
  const { chat, onClose } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const closer = useRef<HTMLButtonElement>(null);
  const [target, setTarget] = useState(props.target);
  const [state, setState] = useState<{ busy?: boolean; done?: Restore; problem?: string }>({});
  const preview = useLoaded(target, () => chat.restore(target, true));
  const { busy, done } = state;
  useLayoutEffect(() => dialog.current?.showModal(), []);
  // The button that had the focus is gone after each step, and Enter must never restore by accident.
  useLayoutEffect(() => closer.current?.focus(), [done, target, state.problem]);

  const action = target !== props.target ? "Undo the restore" : "undo" in target ? "Undo this turn" : "Restore to here";
  const restore = done ?? preview.value;
  const confirm = () => {
    setState({ busy: true });
    chat.restore(target, false).then(
      (done) => setState({ done }),
      (error: Error) => setState({ problem: error.message }),
    );
  };
  const takeBack = () => {
    setTarget({ redo: true });
    setState({});
  };
  return (
    <dialog
      ref={dialog}
      aria-labelledby="restore"
      onClose={onClose}
      onCancel={(event) => busy && event.preventDefault()}
    >
      <h2 id="restore">{done ? "Files restored" : `${action}?`}</h2>
      <div class="outcome" aria-live="polite">
        {restore ? <Outcome restore={restore} done={Boolean(done)} /> : !preview.problem && <p>Comparing…</p>}
        <Problem text={state.problem ?? preview.problem} />
      </div>
      <footer>
        {done?.safety && done.changeCount > 0 && !("redo" in target) && (
          <button type="button" onClick={takeBack}>
            Undo the restore
          </button>
        )}
        <button
          type="button"
          ref={closer}
          class={done && "primary"}
          disabled={busy}
          onClick={() => dialog.current?.close()}
        >
          {done ? "Close" : "Cancel"}
        </button>
        {!done && (
          <button type="button" class="primary" disabled={busy || !restore?.changeCount} onClick={confirm}>
            {busy ? "Restoring…" : action}
          </button>
        )}
      </footer>
    </dialog>
  );
}
