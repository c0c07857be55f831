// What a chat could do without us, so that our tools give it no more. The host does not tell a plugin which other
// tools a chat has, so its tool policy is read from the configuration, and the stricter reading wins in doubt.
import type { SessionEntry, ToolContext } from "./host.ts";
import { agentConfig, type HostConfig, modelOf, sandboxConfig, type ToolPolicy } from "./host-config.ts";

const NAMES = {
  read: ["read", "group:fs"],
  write: ["write", "group:fs"],
  edit: ["edit", "group:fs"],
  exec: ["exec", "bash", "group:runtime"],
};
type CoreTool = keyof typeof NAMES;

const PROFILES_WITHOUT_FILES = ["minimal", "messaging"];
const WRITING_MODES = ["guarded", "workspace", "full"];
const CONVERSATION_TABLES = ["groups", "channels", "topics", "direct", "rooms"];

function lists(patterns: string[] | undefined, tool: CoreTool): boolean {
  return (patterns ?? []).some((pattern) => {
    const literal = pattern.trim().replace(/[^\w*]/g, "\\$&");
    const glob = new RegExp(`^${literal.replaceAll("*", ".*")}$`, "i");
    return NAMES[tool].some((name) => glob.test(name));
  });
}

function permits({ profile = "full", allow, alsoAllow, deny }: ToolPolicy, tool: CoreTool): boolean {
  const narrowed = PROFILES_WITHOUT_FILES.includes(profile) || Boolean(allow?.length);
  return !lists(deny, tool) && (!narrowed || lists(allow, tool) || lists(alsoAllow, tool));
}

/** The host compares these keys in any case. Several may then match, and all of them apply. */
function rulesNamed(rules: Record<string, ToolPolicy>, names: string[]): ToolPolicy[] {
  const plain = (text: string) => text.trim().toLowerCase();
  const matches = names.map((name) => Object.entries(rules).filter(([key]) => plain(key) === plain(name)));
  return matches.find((found) => found.length > 0)?.map(([, rule]) => rule) ?? [];
}

/** If the chat's provider is not known, as for a model's alias, the rules for all providers apply. */
function forModel(rules: Record<string, ToolPolicy> = {}, model: string): ToolPolicy[] {
  const slash = model.indexOf("/");
  return slash > 0 ? rulesNamed(rules, [model, model.slice(0, slash)]) : Object.values(rules);
}

/** A phone number or a display name cannot be checked here, so rules for those apply to everyone. */
function forSender(rules: Record<string, ToolPolicy> = {}, context: ToolContext): ToolPolicy[] {
  const id = context.requesterSenderId;
  const own = id ? rulesNamed(rules, [`channel:${context.messageChannel}:${id}`, `id:${id}`, id]) : [];
  if (own.length > 0) return own;
  return Object.entries(rules).flatMap(([key, rule]) => (/^(\*$|e164:|username:|name:)/i.test(key) ? [rule] : []));
}

/** Whether a key in a channel's table of conversations may mean this chat. An id may hold colons, as Matrix's do. */
function mayMeanChat(key: string, { sessionKey = "", messageChannel, requesterSenderId }: ToolContext): boolean {
  const id = key
    .trim()
    .toLowerCase()
    .replace(/^(matrix:)?(room:)?/, "");
  // Only the host can tell which conversation a name or an alias stands for.
  const isName = id.startsWith("#") || (messageChannel === "discord" && !/^\d+$/.test(id));
  const isSender = id === requesterSenderId?.toLowerCase();
  return id === "*" || isName || isSender || `${sessionKey.toLowerCase()}:`.includes(`:${id}:`);
}

/** Each channel nests its groups in its own way. Entries for another conversation are passed over. */
function forConversation(section: unknown, context: ToolContext, table = ""): ToolPolicy[] {
  if (typeof section !== "object" || section === null) return [];
  const isGroup = /:(group|channel):/i.test(context.sessionKey ?? "");
  return Object.entries(section).flatMap(([key, value]) => {
    if (key === "tools") return [value as ToolPolicy];
    if (key === "toolsBySender") return forSender(value, context);
    if (["groups", "guilds", "channels", "rooms", "teams"].includes(key) && !isGroup) return [];
    const isAnothers = CONVERSATION_TABLES.includes(table) && !mayMeanChat(key, context);
    return isAnothers ? [] : forConversation(value, context, key);
  });
}

/** A tool must pass every one of these. */
function policies(config: HostConfig, context: ToolContext): ToolPolicy[] {
  const global = config.tools ?? {};
  const own = agentConfig(config, context.agentId).tools ?? {};
  const model = modelOf(config, context);
  const layers = [global, own].flatMap((tools) => [
    { allow: tools.allow, deny: tools.deny },
    ...forModel(tools.byProvider, model),
    ...forSender(tools.toolsBySender, context),
  ]);
  return [
    { profile: own.profile ?? global.profile, alsoAllow: own.alsoAllow ?? global.alsoAllow },
    ...layers,
    ...forConversation(config.channels?.[context.messageChannel ?? ""], context),
    context.sessionKey?.includes(":subagent:") ? (global.subagents?.tools ?? {}) : {},
    context.sandboxed ? { ...global.sandbox?.tools, ...own.sandbox?.tools } : {},
  ];
}

function coreTools(config: HostConfig, context: ToolContext): Record<CoreTool, boolean> {
  const all = policies(config, context);
  const has = (tool: CoreTool) => all.every((policy) => permits(policy, tool));
  const { security, mode, ask, host } = { ...config.tools?.exec, ...agentConfig(config, context.agentId).tools?.exec };
  // A shell that needs approval, has a list of commands or runs on another machine is not free to do what we do.
  const isFree = (mode ?? security ?? "full") === "full" && ask !== "always" && host !== "node";
  return { read: has("read"), write: has("write"), edit: has("edit"), exec: has("exec") && isFree };
}

/** Whether the chat can both read and change files, as a diff and a rollback do. */
export function hasFileTools(config: HostConfig, context: ToolContext, entry: SessionEntry | undefined): boolean {
  if (context.sandboxed && sandboxConfig(config, context.agentId).workspaceAccess === "ro") return false;
  // A mode that a later release adds may be another that forbids writing.
  if (entry?.permissionMode && !WRITING_MODES.includes(entry.permissionMode)) return false;
  const { read, write, edit, exec } = coreTools(config, context);
  return exec || (read && (write || edit));
}

/** Whether the chat's permission mode holds it to one folder. */
export function hasLimitedMode(entry: SessionEntry | undefined): boolean {
  return (entry?.permissionMode ?? "full") !== "full";
}

/** Whether the host keeps the chat inside its own workspace. */
export function isConfined(config: HostConfig, context: ToolContext): boolean {
  // A root comes with a permission mode, which also limits the shell.
  if (context.sandboxed || (context.fsPolicy?.workspaceOnly && context.fsPolicy.root)) return true;
  const configured = agentConfig(config, context.agentId).tools?.fs ?? config.tools?.fs;
  return Boolean(context.fsPolicy?.workspaceOnly ?? configured?.workspaceOnly) && !coreTools(config, context).exec;
}
