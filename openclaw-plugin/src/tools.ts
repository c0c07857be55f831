// Offers the core's seven tools to the model.
import type { ToolSpec } from "ws-ckpt";
import manifest from "../openclaw.plugin.json" with { type: "json" };
import { hasFileTools } from "./access.ts";
import { addon } from "./addon.ts";
import { withAgent } from "./agent.ts";
import { chatOf, guarded, known, notePlace, noteSession } from "./chats.ts";
import type { PluginApi, Tool, ToolContext } from "./host.ts";
import { currentConfig, resultCap } from "./host-config.ts";
import { timelineAddress } from "./timeline.ts";

/** Kept free under the host's cap for the lines that are added here. */
const OWN_LINES = 200;

/** The oldest releases call no web client the owner, though it has the gateway's credentials. */
function mayBeOwner(context: ToolContext): boolean {
  return context.senderIsOwner === true || (context.messageChannel === "webchat" && !context.requesterSenderId);
}

function tool(api: PluginApi, spec: ToolSpec, context: ToolContext, fileTools: boolean): Tool {
  const sessionKey = context.sessionKey ?? "unknown";
  return {
    name: spec.name,
    label: spec.label,
    description: spec.description,
    parameters: spec.parameters,
    catalogMode: "direct-only",
    executionMode: spec.sequential ? "sequential" : undefined,
    async execute(_callId, parameters) {
      const config = currentConfig(api);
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
    },
  };
}

export function registerTools(api: PluginApi): void {
  api.registerTool(
    (context) => {
      notePlace(api, context.sessionKey ?? "unknown", context);
      if (context.sessionKey) noteSession(api, context.sessionKey, context.sessionId);
      const fileTools = hasFileTools(api, context.config ?? currentConfig(api), context);
      // Catalogues and policy checks ask without a chat, and must see every tool. The core checks each call.
      const seesAll = !context.sessionId || (fileTools && mayBeOwner(context));
      const specs = addon().agentTools();
      return specs.filter((spec) => seesAll || !spec.restricted).map((spec) => tool(api, spec, context, fileTools));
    },
    { names: manifest.contracts.tools },
  );
}
