"""Kills a call at a chosen step, with no guess at how long the steps take."""

import fcntl
import os
import signal
import sys

import pytest
import ws_ckpt

from reliability.children import Child

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has F_NOTIFY")


def killed_at(folder, event, workspace, call):
    """Runs `call(ws)` in a child that dies once a name first `appears` in `folder`, or `disappears` from it.

    A rename counts as both. Returns whether the child was killed before the call returned.
    """

    def job():
        watched = os.open(folder, os.O_RDONLY)
        fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(watched, fcntl.F_NOTIFY, {"appears": fcntl.DN_CREATE, "disappears": fcntl.DN_DELETE}[event])
        call(ws_ckpt.Workspace(workspace))

    with Child(job) as child:
        ending = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        if ending.si_code == os.CLD_EXITED:
            child.result()
            return False
        assert ending.si_status == signal.SIGKILL
        return True
