// Serves the timeline page, and the gateway methods behind it.
import { readFile } from "node:fs/promises";
import { shared } from "./addon.ts";
import { withAgent } from "./agent.ts";
import { guarded, lastWorkspace, namedChat } from "./chats.ts";
import { registerMethod } from "./gateway-method.ts";
import type { PluginApi } from "./host.ts";
import { currentConfig, type HostConfig } from "./host-config.ts";

const ROOT = "/plugins/ws-ckpt";
const FILES = new Map([
  ["/", { name: "index.html", type: "text/html" }],
  ["/main.js", { name: "main.js", type: "text/javascript" }],
  ["/style.css", { name: "style.css", type: "text/css" }],
]);
const POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/** `--port` overrides the configuration, and the host says so only as the gateway starts. */
const listening = shared<{ port?: number }>("listening", () => ({}));

export function timelineAddress({ gateway }: HostConfig): string {
  const port = listening.port ?? gateway?.port ?? 18789;
  return `${gateway?.tls?.enabled ? "https" : "http"}://127.0.0.1:${port}${ROOT}/`;
}

/** Whoever learns one of these is an admin. */
function gatewaySecrets({ gateway }: HostConfig): string[] {
  const { OPENCLAW_GATEWAY_TOKEN, OPENCLAW_GATEWAY_PASSWORD } = process.env;
  const secrets = [gateway?.auth?.token, gateway?.auth?.password, OPENCLAW_GATEWAY_TOKEN, OPENCLAW_GATEWAY_PASSWORD];
  return secrets.filter((secret) => typeof secret === "string");
}

export function registerTimeline(api: PluginApi): void {
  registerMethod(api, "ws-ckpt.timeline", "operator.read", async ({ sessionKey, ...options }) => {
    const chat = namedChat(api, sessionKey);
    const elsewhere = (lastWorkspace(api, chat.session) ?? chat.workspace) !== chat.workspace;
    return { ...(await withAgent(api, (core) => core.timeline(chat, options))), elsewhere };
  });
  registerMethod(api, "ws-ckpt.diff", "operator.read", ({ sessionKey, ...options }, scopes) => {
    const reader = scopes.includes("operator.admin") ? undefined : { secrets: gatewaySecrets(currentConfig(api)) };
    return withAgent(api, (core) => core.timelineDiff(namedChat(api, sessionKey), options, reader));
  });
  registerMethod(api, "ws-ckpt.restore", "operator.admin", ({ sessionKey, ...options }) =>
    withAgent(api, (core) => core.timelineRestore(guarded(api, namedChat(api, sessionKey)), options)),
  );

  api.on("gateway_start", ({ port }) => {
    listening.port = port;
  });
  api.registerHttpRoute({
    path: ROOT,
    match: "prefix",
    // The files are the same for everyone. The page signs in over the WebSocket.
    auth: "plugin",
    async handler(request, response) {
      const path = new URL(request.url ?? "", "http://gateway").pathname.slice(ROOT.length);
      const file = FILES.get(path);
      if (file) {
        const body = await readFile(new URL(`page/${file.name}`, import.meta.url));
        response.writeHead(200, {
          "content-type": `${file.type}; charset=utf-8`,
          "content-security-policy": POLICY,
          "cache-control": "no-cache",
        });
        response.end(body);
      } else if (path === "") {
        response.writeHead(308, { location: "ws-ckpt/" }).end();
      } else {
        response.writeHead(404).end();
      }
      return true;
    },
  });
}
