// Offers the core's seven tools to the model.
import type { ToolSpec } from "ws-ckpt";
import manifest from "../openclaw.plugin.json" with { type: "json" };
import { hasFileTools } from "./access.ts";
import { addon } from "./addon.ts";
import { withAgent } from "./agent.ts";
import { chatOf, guarded, known, noteSurroundings, refreshSession } from "./chats.ts";
import { messageOf, warnOnce } from "./errors.ts";
import type { PluginApi, Tool, ToolContext, ToolOutput } from "./host.ts";
import { currentConfig, resultCap } from "./host-config.ts";
import { timelineAddress } from "./timeline.ts";

/** Kept free under the host's cap for the lines that are added here. */
const OWN_LINES = 200;

/** The oldest releases call no web client the owner, though it has the gateway's credentials. */
function mayBeOwner(context: ToolContext): boolean {
  return context.senderIsOwner === true || (context.messageChannel === "webchat" && !context.requesterSenderId);
}

async function execute(api: PluginApi, spec: ToolSpec, context: ToolContext, parameters: unknown): Promise<ToolOutput> {
  const [config, sessionKey] = [currentConfig(api), context.sessionKey ?? "unknown"];
  let fileTools = false;
  try {
    // The factory could not wait for the chat's permission mode, which may also have changed since.
    const entry = context.sessionKey ? await refreshSession(api, sessionKey) : undefined;
    fileTools = hasFileTools(context.config ?? config, context, entry);
  } catch (error) {
    warnOnce(api, error);
    if (spec.restricted) {
      const text = `refused: ws-ckpt could not check what this chat may do: ${messageOf(error)}`;
      return { content: [{ type: "text", text }], details: { status: "error", code: "refused" } };
    }
  }
  const { run, fromWebchat = false } = known(sessionKey);
  const chat = chatOf(api, sessionKey, { agentId: context.agentId, runId: run?.id });
  const owner = context.senderIsOwner === true || (mayBeOwner(context) && fromWebchat);
  const access = { owner, fileTools, maxChars: resultCap(config, context) - OWN_LINES };
  const target = spec.name === "ws-ckpt-rollback" ? guarded(api, chat) : chat;
  const result = await withAgent(api, (core) => core.callTool(target, spec.name, parameters, access));
  const lines = [result.text];
  if (spec.name === "ws-ckpt-status" && owner) lines.push(`Timeline page: ${timelineAddress(config)}`);
  const details = result.isError ? { status: "error", code: result.code } : {};
  return { content: [{ type: "text", text: lines.join("\n") }], details };
}

function tool(api: PluginApi, spec: ToolSpec, context: ToolContext): Tool {
  return {
    name: spec.name,
    label: spec.label,
    description: spec.description,
    parameters: spec.parameters,
    catalogMode: "direct-only",
    executionMode: spec.sequential ? "sequential" : undefined,
    execute: (_callId, parameters) => execute(api, spec, context, parameters),
  };
}

export function registerTools(api: PluginApi): void {
  api.registerTool(
    (context) => {
      const { sessionKey, sessionId } = context;
      if (sessionKey) refreshSession(api, sessionKey, sessionId).catch((error) => warnOnce(api, error));
      noteSurroundings(api, sessionKey ?? "unknown", context);
      // This decides only what the model is shown, so the entry as last read will do.
      const entry = sessionKey ? known(sessionKey).entry : undefined;
      const fileTools = hasFileTools(context.config ?? currentConfig(api), context, entry);
      // Catalogues and policy checks ask without a chat, and must see every tool. The core checks each call.
      const seesAll = !sessionId || (fileTools && mayBeOwner(context));
      const specs = addon().agentTools();
      return specs.filter((spec) => seesAll || !spec.restricted).map((spec) => tool(api, spec, context));
    },
    { names: manifest.contracts.tools },
  );
}
