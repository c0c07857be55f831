"""Times the Python package."""

from serve import serve
from ws_ckpt import Snapshot, Workspace


def open_workspace(folder):
    global ws
    ws = Workspace(folder)


def id_of(snapshot: Snapshot | None):
    return snapshot and snapshot.id


serve(
    {
        "open": open_workspace,
        "checkpoint": lambda: id_of(ws.checkpoint(if_changed=True)),
        "diff": lambda old, new: len(ws.diff(old, new)),
        "rollback": lambda target: len(ws.rollback(target).changes),
        "undo": lambda snapshot: len(ws.undo(snapshot).changes),
        "redo": lambda: len(ws.redo().changes),
        "log": lambda path: len(ws.log(path)),
        "list": lambda: len(ws.list(limit=10)),
        "close": lambda: ws.close(),
    }
)
