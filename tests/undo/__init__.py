"""Undo, redo and rollback among later edits, git repositories and running programs."""

import pytest

pytest.register_assert_rewrite("undo.kills", "undo.processes", "undo.repositories", "undo.steps")
