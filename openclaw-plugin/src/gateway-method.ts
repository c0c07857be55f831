// Offers a function as a method of the gateway.
import type { PluginApi, Scope } from "./host.ts";

/** The gateway checks `scope`; the oldest releases ask for admin whatever it is. Our error code is `details.code`. */
export function registerMethod(
  api: PluginApi,
  name: string,
  scope: Scope,
  method: (params: Record<string, unknown>, scopes: string[]) => Promise<unknown>,
): void {
  api.registerGatewayMethod(
    name,
    async ({ params, respond, client }) => {
      try {
        respond(true, await method(params ?? {}, client?.connect?.scopes ?? []));
      } catch (error) {
        const { message, code = "internal" } = error as Error & { code?: string };
        respond(false, undefined, { code: code === "invalid" ? "invalid_request" : code, message, details: { code } });
      }
    },
    { scope },
  );
}
