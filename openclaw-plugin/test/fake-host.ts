// A host that a test drives by hand, with a core that only records what it is asked.
import { shared } from "../src/addon.ts";
import type { GatewayRequest, Hooks, PluginApi, RunEvent, SessionEntry } from "../src/host.ts";
import type { HostConfig } from "../src/host-config.ts";

let hostCount = 0;

export class FakeHost {
  /** The plugin's state lasts for the process, so each host has its own chat and state folder. */
  readonly key = `agent:main:chat${++hostCount}`;
  readonly api: PluginApi;
  readonly log: string[] = [];
  /** Each call of the core: its name, and then its arguments. */
  readonly calls: unknown[][] = [];
  /** What the core's methods do, by name. The others resolve with `null`. */
  readonly core: Record<string, (...given: never[]) => unknown> = {};
  entry: SessionEntry | undefined = { sessionId: "first" };
  emit: (event: RunEvent) => void = () => {};
  private readonly hooks = new Map<string, (event: unknown, context: unknown) => unknown>();
  private readonly methods = new Map<string, (request: GatewayRequest) => unknown>();

  constructor(config: HostConfig = {}) {
    const stateDir = `/state/${hostCount}`;
    const method = (name: string) =>
      name === "takeLog" ? () => [] : async (...given: never[]) => this.callCore(name, given);
    shared(`agent.${stateDir}`, () => new Proxy({}, { get: (_, name: string) => method(name) }));
    this.api = {
      config,
      registrationMode: "full",
      logger: { info: () => {}, warn: (line) => this.log.push(line) },
      runtime: {
        state: { resolveStateDir: () => stateDir },
        config: {},
        events: { onAgentEvent: (listener) => Object.assign(this, { emit: listener }) },
        agent: {
          resolveAgentWorkspaceDir: () => "/workspace",
          session: { getSessionEntryAsync: async () => this.entry },
        },
      },
      on: (name, hook) => void this.hooks.set(name, hook as never),
      registerGatewayMethod: (name, handler) => void this.methods.set(name, handler),
      registerTool: () => {},
      registerHttpRoute: () => {},
    };
  }

  private callCore(name: string, given: never[]): unknown {
    this.calls.push([name, ...given]);
    return this.core[name]?.(...given) ?? null;
  }

  /** The argument after the chat, for each call of one of the core's methods. */
  asked(name: string): unknown[] {
    return this.calls.filter((call) => call[0] === name).map((call) => call[2]);
  }

  async fire<Name extends keyof Hooks>(name: Name, event: Parameters<Hooks[Name]>[0]): Promise<unknown> {
    return this.hooks.get(name)?.(event, { sessionKey: this.key, runId: "run" });
  }

  request(name: string, params: object): Promise<Record<string, unknown>> {
    return new Promise((resolve, reject) => {
      this.methods.get(name)?.({
        params: { sessionKey: this.key, ...params },
        respond: (ok, payload, error) => (ok ? resolve(payload as Record<string, unknown>) : reject(error)),
      });
    });
  }
}
