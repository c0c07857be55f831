"""Times the Hermes plugin, loaded and called by Hermes' own plugin manager and tool registry."""

import itertools
import json
from types import SimpleNamespace

from hermes_cli.plugins import discover_plugins, invoke_hook
from serve import serve
from tools.registry import registry

CHAT = {"session_id": "bench", "platform": "cli"}
COMPRESSED_AT = 100
history, summaries = [], itertools.count()


class AIAgent:
    """Stands where Hermes' own is on the stack when a turn begins."""

    valid_tool_names = frozenset({"terminal"})
    api_mode = "chat_completions"
    context_compressor = SimpleNamespace(context_length=200_000)
    _delegate_depth = 0
    _session_db = None

    def run_conversation(self):
        # A history that did not grow would mean `/retry`.
        if len(history) > COMPRESSED_AT:
            history[:] = [{"role": "user", "content": f"Summary {next(summaries)}"}]
        history.append({"role": "user", "content": "Change five files"})
        invoke_hook("pre_llm_call", user_message="Change five files", conversation_history=history, **CHAT)
        history.append({"role": "assistant", "content": "Done."})


def call_of(tool):
    """`exec` stands for a shell command that may write, and `exec COMMAND` for that one."""
    name, _, command = tool.partition(" ")
    name, arguments = (
        ("terminal", {"command": command or "python edit.py && git status"}) if name == "exec" else (tool, {})
    )
    return {"tool_name": name, "args": arguments, **CHAT}


def before(tool):
    invoke_hook("pre_tool_call", **call_of(tool))


def after(tool):
    invoke_hook("post_tool_call", result="{}", **call_of(tool))
    invoke_hook("transform_tool_result", result="{}", **call_of(tool))


def end():
    invoke_hook("on_session_end", completed=True, **CHAT)


discover_plugins()
serve(
    {
        "begin": AIAgent().run_conversation,
        "before": before,
        "after": after,
        "end": end,
        "tool": lambda name, arguments: json.loads(registry.dispatch(name, arguments, session_id="bench"))["output"],
    }
)
