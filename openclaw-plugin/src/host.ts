// The part of OpenClaw's plugin API that we use. Its own types cannot be imported on every supported release.
// A member that some release lacks is optional.
import type { IncomingMessage, ServerResponse } from "node:http";
import type { HostConfig } from "./host-config.ts";

export interface TextBlock {
  type: string;
  text?: string;
  /** Of a block of type `toolCall`. */
  id?: string;
}

export interface TranscriptMessage {
  role: string;
  /** Set on a message that another chat or the host sent. */
  provenance?: { kind?: string };
  idempotencyKey?: string;
  content?: string | TextBlock[];
  toolCallId?: string;
  __openclaw?: { transport?: { messageId?: string } };
}

export interface TranscriptEvent {
  type: string;
  id?: string;
  parentId?: string | null;
  /** Of a `leaf` event: where the active branch now ends. */
  targetId?: string | null;
  timestamp?: string;
}

export interface VisibleMessage {
  entryId: string;
  message: TranscriptMessage;
}

/** What the host says about the chat that a hook or a tool belongs to. */
export interface ChatContext {
  sessionKey?: string;
  sessionId?: string;
  agentId?: string;
  runId?: string;
  workspaceDir?: string;
  /** What started the run, such as `user` or `heartbeat`. */
  trigger?: string;
}

export interface ToolContext extends ChatContext {
  config?: HostConfig;
  messageChannel?: string;
  requesterSenderId?: string;
  senderIsOwner?: boolean;
  sandboxed?: boolean;
  fsPolicy?: { workspaceOnly?: boolean; root?: string };
  activeModel?: { modelRef?: string };
}

export interface ToolOutput {
  content: TextBlock[];
  details?: unknown;
}

export interface Tool {
  name: string;
  label: string;
  description: string;
  parameters: object;
  catalogMode: "direct-only";
  executionMode?: "sequential";
  execute(callId: string, parameters: unknown): Promise<ToolOutput>;
}

export interface ToolEvent {
  toolName: string;
  toolCallId?: string;
  params?: Record<string, unknown>;
  result?: { details?: { status?: unknown; pid?: unknown } };
}

export interface RunEvent {
  runId: string;
  sessionKey?: string;
  stream: string;
  isHeartbeat?: boolean;
  data: { phase?: string; name?: string; toolCallId?: string; isError?: boolean };
}

type Hook<Event, Result = void, Context = ChatContext> = (
  event: Event,
  context: Context,
) => Result | undefined | Promise<Result | undefined>;

export interface Hooks {
  message_received: Hook<
    { content: string; messageId?: string; metadata?: { messageId?: string } },
    void,
    ChatContext & { channelId: string }
  >;
  before_dispatch: Hook<{ content?: string }>;
  before_reset: Hook<object>;
  session_start: Hook<object>;
  session_end: Hook<{ reason?: string }>;
  before_message_write: Hook<{ message: TranscriptMessage }, { message: TranscriptMessage }>;
  before_prompt_build: Hook<{ prompt: string }, { prependContext: string }>;
  before_tool_call: Hook<ToolEvent, { block: true; blockReason: string }>;
  after_tool_call: Hook<ToolEvent>;
  tool_result_persist: Hook<{ message: TranscriptMessage & ToolOutput }, { message: TranscriptMessage }>;
  agent_end: Hook<object>;
  reply_payload_sending: Hook<{ kind: string }, { payload: object }>;
  message_sending: Hook<{ to: string; content?: string }, { content: string }>;
  subagent_spawned: Hook<{ childSessionKey: string }, void, { requesterSessionKey?: string }>;
  gateway_start: Hook<{ port: number }>;
  gateway_stop: Hook<object>;
}

export interface SessionEntry {
  sessionId?: string;
  previousSessionId?: string;
  sessionStartedAt?: number;
  permissionMode?: string;
  /** The folder that a permission mode holds the chat to, if that is not the agent's workspace. */
  sessionRoot?: string;
  /** The folder that was picked for this chat. */
  spawnedCwd?: string;
  /** Set for a subagent. */
  spawnedBy?: string;
  toolOverrides?: object;
  agentRuntimeOverride?: string;
}

interface Service {
  id: string;
  start(context: {
    gatewayEvents?: {
      onSessionsChanged?(listener: (event: { sessionKey: string; reason?: string }) => void): () => void;
    };
  }): void;
  stop(): void;
}

export type Scope = "operator.read" | "operator.admin";

export interface GatewayRequest {
  params: Record<string, unknown>;
  client?: { connect?: { scopes?: string[] } } | null;
  respond(ok: boolean, payload?: unknown, error?: { code: string; message: string; details?: unknown }): void;
}

export interface PluginApi {
  config: HostConfig;
  pluginConfig?: {
    autoCheckpoint?: boolean;
    followAgent?: boolean;
    followRewind?: boolean;
    workspace?: string;
    messageRewrite?: { errorMessage?: boolean };
  };
  registrationMode?: string;
  logger: Record<"info" | "warn", (text: string) => void>;
  runtime: {
    state: { resolveStateDir(): string };
    config: { current?(): HostConfig; loadConfig?(): HostConfig };
    events?: { onAgentEvent?(listener: (event: RunEvent) => void): unknown };
    system?: { enqueueSystemEvent?(text: string, chat: { sessionKey: string; agentId?: string }): unknown };
    agent?: {
      resolveAgentWorkspaceDir(config: HostConfig, agentId: string): string;
      session?: {
        getSessionEntry?(chat: { agentId?: string; sessionKey: string }): SessionEntry | undefined;
        getSessionEntryAsync?(chat: { agentId?: string; sessionKey: string }): Promise<SessionEntry | undefined>;
        /** Only releases from before permission modes have this and no other reader. */
        loadSessionStore?: unknown;
      };
    };
  };
  session?: {
    workflow?: {
      enqueueNextTurnInjection?(note: { sessionKey: string; text: string }): Promise<{ enqueued: boolean }>;
    };
  };
  on<Name extends keyof Hooks>(name: Name, hook: Hooks[Name], options?: { timeoutMs?: number }): void;
  registerTool(factory: (context: ToolContext) => Tool[], options: { names: string[] }): void;
  registerGatewayMethod(name: string, handler: (request: GatewayRequest) => unknown, options: { scope: Scope }): void;
  registerService?(service: Service): void;
  registerHttpRoute(route: {
    path: string;
    match: "prefix";
    auth: "plugin";
    handler(request: IncomingMessage, response: ServerResponse): Promise<boolean>;
  }): void;
  registerAgentToolResultMiddleware?(
    middleware: (event: { result: ToolOutput }, context: ChatContext) => { result: ToolOutput } | undefined,
    options: { runtimes: string[] },
  ): void;
}

export function textOf({ content }: TranscriptMessage): string {
  return typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("\n");
}
