"""The ws-ckpt plugin for Hermes Agent. It passes Hermes' hooks and tool calls on to the core, which has the logic."""

import atexit
import logging
from collections.abc import Callable
from functools import partial, wraps
from typing import Any

from ws_ckpt._native import agent_tools

from . import host
from .plugin import Plugin

logger = logging.getLogger("ws_ckpt_hermes")

TOOLSET = "ws-ckpt"
HOOKS = (
    "on_session_start",
    "pre_llm_call",
    "pre_tool_call",
    "post_tool_call",
    "transform_tool_result",
    "on_session_end",
    "pre_gateway_dispatch",
)


def register(ctx: Any) -> None:
    """Hermes' entry point. It reads no settings and writes nothing."""
    plugin = Plugin()
    for hook in HOOKS:
        ctx.register_hook(hook, _never_raising(getattr(plugin, hook)))
    host.offer_in_editors(TOOLSET)
    for tool in agent_tools():
        ctx.register_tool(
            name=tool["name"],
            toolset=TOOLSET,
            schema={key: tool[key] for key in ("name", "description", "parameters")},
            handler=partial(plugin.call_tool, tool["name"]),
            description=tool["label"],
        )
    atexit.register(plugin.close)


def _never_raising(hook: Callable[..., object]) -> Callable[..., object]:
    """Newer releases block a tool whose hook raises. A fault of ours must not take the agent's tools away."""

    @wraps(hook)
    def run(**arguments: Any) -> object:
        try:
            return hook(**arguments)
        except Exception:
            logger.exception("[ws-ckpt] The hook %s failed, so this turn may not be saved", hook.__name__)
            return None

    return run
