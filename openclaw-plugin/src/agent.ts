// The process's one handle on the core's turn logic and tools.
import type { Agent } from "ws-ckpt";
import { addon, shared } from "./addon.ts";
import { warn } from "./errors.ts";
import type { PluginApi } from "./host.ts";

const settings = shared<{ configured?: PluginApi["pluginConfig"]; applied?: object }>("settings", () => ({}));

/** The latest registration has the latest configuration, whichever copy of the plugin is called afterwards. */
export function useSettings(api: PluginApi): void {
  const { autoCheckpoint, followAgent, followRewind, workspace } = api.pluginConfig ?? {};
  settings.configured = { autoCheckpoint, followAgent, followRewind, workspace };
}

export function agent(api: PluginApi): Agent {
  const stateDir = api.runtime.state.resolveStateDir();
  const core = shared(`agent.${stateDir}`, () => new (addon().Agent)({ stateDir }));
  if (settings.applied !== settings.configured) {
    core.configure(settings.configured ?? {});
    settings.applied = settings.configured;
  }
  return core;
}

/** Calls the core, then passes what it has to say to the host's log. */
export async function withAgent<T>(api: PluginApi, work: (core: Agent) => Promise<T>): Promise<T> {
  const core = agent(api);
  try {
    return await work(core);
  } finally {
    for (const { level, text } of core.takeLog()) api.logger[level](text);
  }
}

/** For work that the host does not wait for. A rejection that nobody handles would end the gateway. */
export function inBackground(api: PluginApi, work: (core: Agent) => Promise<void>): Promise<void> {
  return withAgent(api, work).catch((error) => warn(api, error));
}
