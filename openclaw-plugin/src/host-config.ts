// Reads OpenClaw's configuration, in the shapes that the supported releases give it.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { PluginApi, ToolContext } from "./host.ts";

export interface ToolPolicy {
  profile?: string;
  allow?: string[];
  alsoAllow?: string[];
  deny?: string[];
}

export interface ToolsConfig extends ToolPolicy {
  byProvider?: Record<string, ToolPolicy>;
  toolsBySender?: Record<string, ToolPolicy>;
  sandbox?: { tools?: ToolPolicy };
  subagents?: { tools?: ToolPolicy };
  exec?: { security?: string; mode?: string; ask?: string; host?: string };
  fs?: { workspaceOnly?: boolean };
}

interface RuntimePolicy {
  agentRuntime?: { id?: string };
}

export interface AgentConfig {
  id?: string;
  default?: boolean;
  workspace?: string;
  cwd?: string;
  models?: Record<string, RuntimePolicy>;
  model?: string | { primary?: string };
  contextTokens?: number;
  skipBootstrap?: boolean;
  sandbox?: { mode?: string; backend?: string; workspaceAccess?: string };
  tools?: ToolsConfig;
}

export interface HostConfig {
  agents?: { defaults?: AgentConfig; list?: AgentConfig[]; entries?: Record<string, AgentConfig> };
  tools?: ToolsConfig;
  channels?: Record<string, unknown>;
  models?: {
    providers?: Record<
      string,
      RuntimePolicy & { models?: (RuntimePolicy & { id: string; contextWindow?: number; contextTokens?: number })[] }
    >;
  };
  gateway?: { port?: number; tls?: { enabled?: boolean }; auth?: { token?: unknown; password?: unknown } };
  plugins?: {
    entries?: Record<
      string,
      { hooks?: { allowConversationAccess?: boolean; timeoutMs?: number; timeouts?: Record<string, number> } }
    >;
  };
}

/** The configuration now in force; `api.config` is the one that the plugin was loaded with. */
export function currentConfig({ runtime, config }: PluginApi): HostConfig {
  return runtime.config.current?.() ?? runtime.config.loadConfig?.() ?? config;
}

function agents(config: HostConfig): AgentConfig[] {
  const { entries, list = [] } = config.agents ?? {};
  const all = entries ? Object.entries(entries).map(([id, agent]) => ({ ...agent, id })) : list;
  return all.map((agent) => ({ ...agent, id: agent.id?.toLowerCase() }));
}

export function agentConfig(config: HostConfig, agentId: string | undefined): AgentConfig {
  return agents(config).find((agent) => agent.id === agentId) ?? {};
}

function defaultAgent(config: HostConfig): string {
  const all = agents(config);
  return (all.find((agent) => agent.default) ?? all[0])?.id ?? "main";
}

export function agentIds(config: HostConfig): string[] {
  return [...new Set([defaultAgent(config), ...agents(config).flatMap(({ id }) => id ?? [])])];
}

/** Session keys read `agent:<id>:<chat>`, but for a few that belong to the default agent. */
export function agentOf(config: HostConfig, sessionKey: string): string {
  return /^agent:([^:]+):/i.exec(sessionKey)?.[1]?.toLowerCase() ?? defaultAgent(config);
}

function hostHome(): string {
  return process.env.OPENCLAW_HOME?.replace(/^~/, homedir()) ?? homedir();
}

function configuredPath(text: string): string {
  return resolve(text.trim().replace(/^~(?=$|\/)/, hostHome()));
}

/** Where the agent's tools work, if that is set apart from its workspace. */
export function agentDirectory(config: HostConfig, agentId: string | undefined): string | undefined {
  const configured = agentConfig(config, agentId).cwd?.trim() || config.agents?.defaults?.cwd?.trim();
  return configured ? configuredPath(configured) : undefined;
}

export function agentWorkspace(api: PluginApi, agentId: string): string {
  const config = currentConfig(api);
  if (api.runtime.agent) return api.runtime.agent.resolveAgentWorkspaceDir(config, agentId);
  // The oldest releases do not offer their rule, so it is repeated here.
  const isDefault = agentId === defaultAgent(config);
  const configured = agentConfig(config, agentId).workspace ?? (isDefault && config.agents?.defaults?.workspace);
  if (configured) return configuredPath(configured);
  if (!isDefault) return join(api.runtime.state.resolveStateDir(), `workspace-${agentId}`);
  const profile = process.env.OPENCLAW_PROFILE ?? "default";
  return join(hostHome(), ".openclaw", profile === "default" ? "workspace" : `workspace-${profile}`);
}

export function sandboxConfig(config: HostConfig, agentId: string | undefined): NonNullable<AgentConfig["sandbox"]> {
  return { ...config.agents?.defaults?.sandbox, ...agentConfig(config, agentId).sandbox };
}

/** The chat's model as `provider/model`. */
export function modelOf(config: HostConfig, context: ToolContext): string {
  const model = agentConfig(config, context.agentId).model ?? config.agents?.defaults?.model;
  return context.activeModel?.modelRef ?? (typeof model === "string" ? model : model?.primary) ?? "";
}

/** The longest tool result that the host passes to this chat's model uncut. */
export function resultCap(config: HostConfig, context: ToolContext): number {
  const [provider = "", ...id] = modelOf(config, context).split("/");
  const model = config.models?.providers?.[provider]?.models?.find((each) => each.id === id.join("/"));
  // The host's catalogue is not open to plugins, so a model that is not configured gets the lowest usual cap.
  const window = model?.contextTokens ?? model?.contextWindow ?? 32_000;
  const limit = agentConfig(config, context.agentId).contextTokens ?? config.agents?.defaults?.contextTokens;
  const tokens = Math.min(window, limit ?? window);
  if (tokens >= 200_000) return 64_000;
  return tokens >= 100_000 ? 32_000 : Math.min(16_000, Math.floor(tokens / 2));
}
