"""The one exception that ws-ckpt raises."""


class Error(Exception):
    """A failure. The message names the cause and the way out, and `code` is stable for programs.

    The codes are not_found, ambiguous, exists, invalid, refused, conflict, busy, store_full, corrupt, io and internal.

    `paths` are the paths that it is about. For a conflict, `snapshots` are the later ones that changed them.
    """

    __module__ = "ws_ckpt"

    def __init__(
        self, message: str, code: str = "internal", paths: list[str] | None = None, snapshots: list[str] | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.paths = paths or []
        self.snapshots = snapshots or []
