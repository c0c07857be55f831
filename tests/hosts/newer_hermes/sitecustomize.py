"""Patches Hermes 0.19, as it starts, to run hooks as later releases do. No registry has those releases.

- Most hooks run on a new thread, in a copy of the turn's context.
- A hook is abandoned after `plugins.hook_callback_timeout`, and then skipped for a minute.
- A `pre_tool_call` that is abandoned, is skipped or raises blocks the tool.
- `agent.subagent_lifecycle.get_active_subagent_parent()` gives the agent whose turn is running.

Python imports this file by itself when its folder is on PYTHONPATH.
"""

import contextvars
import importlib.machinery
import logging
import sys
import threading
import time
import types
from concurrent.futures import Future

THREADED_HOOKS = {
    "on_session_start",
    "pre_llm_call",
    "pre_tool_call",
    "post_tool_call",
    "transform_tool_result",
    "on_session_end",
}
SECONDS_SKIPPED = 60

logger = logging.getLogger("hermes_cli.plugins")
running_agent = contextvars.ContextVar("running_agent", default=None)
skipped_until = {}


def run_on_a_thread(callback, arguments):
    from hermes_cli.config import load_config

    if time.monotonic() < skipped_until.get(callback, 0):
        raise TimeoutError("skipped after a timeout")
    outcome = Future()

    def run():
        try:
            outcome.set_result(callback(**arguments))
        except Exception as error:  # noqa: BLE001
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    thread.start()
    thread.join(load_config()["plugins"].get("hook_callback_timeout", 30))
    if not outcome.done():
        skipped_until[callback] = time.monotonic() + SECONDS_SKIPPED
        raise TimeoutError("timed out")
    return outcome.result()


def patch_dispatch(plugins):
    invoke_in_place = plugins.PluginManager.invoke_hook

    def invoke_hook(self, hook_name, **arguments):
        if hook_name not in THREADED_HOOKS:
            return invoke_in_place(self, hook_name, **arguments)
        results = []
        for callback in self._hooks.get(hook_name, []):
            logger.info("Patched dispatch runs %s on a thread", hook_name)
            try:
                results.append(run_on_a_thread(callback, arguments))
            except Exception as error:
                logger.exception("Patched dispatch gave up on %s", hook_name)
                if hook_name == "pre_tool_call":
                    results.append({"action": "block", "message": f"Hermes gave up on the hook: {error!r}"})
        return [result for result in results if result is not None]

    plugins.PluginManager.invoke_hook = invoke_hook


def patch_loop(conversation_loop):
    run_unbound = conversation_loop.run_conversation

    def run_bound(agent, *arguments, **options):
        token = running_agent.set(agent)
        try:
            return run_unbound(agent, *arguments, **options)
        finally:
            running_agent.reset(token)

    conversation_loop.run_conversation = run_bound
    lifecycle = sys.modules["agent.subagent_lifecycle"] = types.ModuleType("agent.subagent_lifecycle")
    lifecycle.get_active_subagent_parent = running_agent.get


PATCHES = {"hermes_cli.plugins": patch_dispatch, "agent.conversation_loop": patch_loop}


class PatchingLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        PATCHES[module.__name__](module)


class PatchingFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in PATCHES else None
        if spec:
            spec.loader = PatchingLoader(name, spec.origin)
        return spec


sys.meta_path.insert(0, PatchingFinder)
