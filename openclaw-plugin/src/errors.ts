// Errors of the plugin's own, and how any error is written to the host's log.
import type { WsCkptError } from "ws-ckpt";
import { shared } from "./addon.ts";
import type { PluginApi } from "./host.ts";

const INCOGNITO_KEY = /agent:[^\s:]+:[^\s:]+:incognito-[\w-]*/gi;

/** An error with a code, like those of the core. */
export function refusal(code: WsCkptError["code"], message: string): Error {
  return Object.assign(new Error(message), { code });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The host's errors may name a chat, and the log is a file, which an incognito chat's key must not reach. */
function logLine(error: unknown): string {
  return `[ws-ckpt] ${messageOf(error).replace(INCOGNITO_KEY, "(incognito)")}`;
}

export function warn(api: PluginApi, error: unknown): undefined {
  api.logger.warn(logLine(error));
}

/** For a fault that would otherwise be logged at every message. */
export function warnOnce(api: PluginApi, error: unknown): undefined {
  const logged = shared("logged warnings", () => new Set<string>());
  if (!logged.has(logLine(error))) warn(api, error);
  logged.add(logLine(error));
}
