// What differs when a chat's tools are run by Codex or by a coding CLI, and not by OpenClaw's own runtime.
import type { Call } from "ws-ckpt";
import type { SessionEntry, ToolContext, ToolEvent } from "./host.ts";
import { agentConfig, type HostConfig, modelOf } from "./host-config.ts";

/** The most that the host allows. Its default of 15 s is too short for a large first snapshot. */
export const HOOK_LIMIT_MS = 600_000;
/** Codex allows 10 s, of which the process that relays the hook takes a part. */
const CODEX_LIMIT_MS = 7_000;
const CODEX_PROVIDERS = ["openai", "openai-codex", "codex"];

/** The host does not tell a plugin which runtime it chose. With none configured, it may choose Codex for OpenAI. */
export function mayRunInCodex(config: HostConfig, context: ToolContext, entry: SessionEntry | undefined): boolean {
  const model = modelOf(config, context);
  const [provider = "", ...id] = model.split("/");
  const ofProvider = config.models?.providers?.[provider];
  const tables = [agentConfig(config, context.agentId).models, config.agents?.defaults?.models];
  const policies = [
    ...tables.map((models) => models?.[model]),
    ofProvider?.models?.find((each) => each.id === id.join("/")),
    ...tables.map((models) => models?.[`${provider}/*`]),
    ofProvider,
  ];
  const chosen = [entry?.agentRuntimeOverride, ...policies.map((policy) => policy?.agentRuntime?.id)];
  const runtime = chosen.find((each) => each && each !== "auto" && each !== "default");
  return runtime ? runtime === "codex" : CODEX_PROVIDERS.includes(provider.toLowerCase());
}

/** How long a call may wait for its snapshot. We answer before the host gives up, since its message does not say to retry. */
export function longestWait(config: HostConfig, isCodex: boolean): number {
  const limits = config.plugins?.entries?.["ws-ckpt"]?.hooks;
  const limit = limits?.timeouts?.before_tool_call ?? limits?.timeoutMs ?? HOOK_LIMIT_MS;
  return Math.floor(0.9 * (isCodex ? Math.min(limit, CODEX_LIMIT_MS) : limit));
}

/**
 * A coding CLI reaches OpenClaw's tools over MCP. The hooks see such a call under an id of the host's, and the run's
 * events under the CLI's id, so the core would take the event for a second call that fired no hook.
 */
export function isHookedUnderAnotherId(reportedTool: string): boolean {
  return /^mcp__?openclaw_/.test(reportedTool);
}

export function callOf({ toolName, toolCallId, params, result }: ToolEvent, directory: string | undefined): Call {
  const { status, pid } = result?.details ?? {};
  // Codex passes a patch as `command`.
  const isCodexPatch = toolName === "apply_patch" && params?.input === undefined;
  const given = isCodexPatch ? { ...params, input: params?.command } : params;
  return { tool: toolName, id: toolCallId, arguments: given, result: { status, pid }, directory };
}
