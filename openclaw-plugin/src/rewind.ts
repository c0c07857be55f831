// The gateway methods that rewind a chat and its files together, and take that back.
// The files go first: a conflict, which is the likeliest failure, then changes nothing, and they are the half that can
// always be put back if the host refuses its own.
import type { RedoOptions } from "ws-ckpt";
import { withAgent } from "./agent.ts";
import { chatOf, guarded, isFolderUnknown, known, namedChat, refreshSession } from "./chats.ts";
import { messageOf, refusal, warn } from "./errors.ts";
import { registerMethod } from "./gateway-method.ts";
import type { PluginApi } from "./host.ts";
import { callHost, openTranscripts } from "./host-features.ts";
import { inRewindQueue, reportBranchChange } from "./host-rewinds.ts";
import { isBeforeReset, marksOnlyIn, routeTo } from "./transcript.ts";

type Params = Record<string, unknown>;
type FileOptions = RedoOptions & { marks: string[]; redo?: boolean };

interface FileResult {
  changeCount: number;
  plan: string;
  safety: string | null;
}

const TAKE_BACK = "ws-ckpt.unrewind";
const FILES_ALONE = 'what: "files" rewinds its files alone';
const NO_FILES = { changes: [], changeCount: 0, kept: [], warning: null, safety: null, plan: "" };

const isText = (value: unknown): value is string => typeof value === "string" && value !== "";
const isOneOf = (choices: unknown[]) => (value: unknown) => choices.includes(value);

/** Each parameter's check, and the words for what it must be. */
const PARAMETERS = {
  entryId: [isText, "the `__openclaw.id` of a user message"],
  what: [isOneOf(["both", "files", "chat"]), "both, files or chat"],
  preview: [isOneOf([true, false]), "true or false"],
  expect: [isText, "a preview's plan"],
  conflicts: [isOneOf(["fail", "keep", "overwrite"]), "fail, keep or overwrite"],
  marks: [(value: unknown) => Array.isArray(value) && value.every(isText), "as the rewind's takeBack has it"],
  leafEntryId: [isText, "as the rewind's takeBack has it"],
} as const;

interface Request extends RedoOptions {
  entryId?: string;
  what?: "both" | "files" | "chat";
  marks?: string[];
  leafEntryId?: string;
}

/** A misspelt `preview` must not turn into a real rewind, so an unknown parameter is refused. */
function checked(params: Params, names: (keyof typeof PARAMETERS)[]): Request {
  for (const [key, value] of Object.entries(params)) {
    const name = names.find((each) => each === key);
    if (!name) throw refusal("invalid", `unknown parameter ${key}; there are sessionKey, ${names.join(", ")}`);
    const [isValid, expected] = PARAMETERS[name];
    if (!isValid(value)) throw refusal("invalid", `${name} must be ${expected}`);
  }
  return params;
}

/** Checks that the chat can be rewound now, and returns its session id. */
async function idleSession(api: PluginApi, sessionKey: string): Promise<string> {
  const history = { sessionKey, limit: 1 };
  const { sessionInfo } = await callHost<{ sessionInfo?: { hasActiveRun?: boolean } }>(api, "chat.history", history);
  if (sessionInfo?.hasActiveRun ?? known(sessionKey).run) {
    throw refusal("busy", "nothing was changed: this chat is running; stop it or wait for its answer");
  }
  await reportBranchChange(api, sessionKey);
  const sessionId = (await refreshSession(api, sessionKey))?.sessionId;
  if (!sessionId) throw refusal("not_found", `this gateway has no chat ${JSON.stringify(sessionKey)}`);
  return sessionId;
}

/** The event that ends the active branch. A chat that is empty, or whose history another program owns, has none. */
async function activeLeaf(api: PluginApi, sessionKey: string): Promise<string | undefined> {
  type Branches = { branches: { leafEntryId: string; active: boolean }[] };
  const { branches } = await callHost<Branches>(api, "sessions.branches.list", { sessionKey });
  return branches.find((branch) => branch.active)?.leafEntryId;
}

async function moveFiles(api: PluginApi, sessionKey: string, options: FileOptions): Promise<FileResult> {
  if (isFolderUnknown(api, sessionKey)) {
    const why = "this chat may work in a sandbox, whose folder is not known until it runs after a restart";
    throw refusal("refused", `nothing was changed: ${why}; send it a message first`);
  }
  return withAgent(api, (core) => core.rewindFiles(guarded(api, chatOf(api, sessionKey)), options));
}

/** Moves the chat once the files have moved. If the host refuses, `filesBack` puts the files as they were. */
async function moveChat(
  api: PluginApi,
  sessionKey: string,
  move: () => Promise<unknown>,
  { filesBack, keepsFiles }: { filesBack: FileOptions | undefined; keepsFiles: boolean },
): Promise<void> {
  try {
    await move();
  } catch (error) {
    if (filesBack) {
      await moveFiles(api, sessionKey, filesBack).catch((second) => {
        const way = "ws-ckpt.restore with redo: true puts them back";
        throw refusal("io", `${messageOf(error)}. The files were changed and stay so (${messageOf(second)}); ${way}`);
      });
    }
    throw error;
  }
  // Both halves are done, so the caller must get its answer. The report is tried again at the chat's next message.
  await reportBranchChange(api, sessionKey, keepsFiles).catch((error) => warn(api, error));
}

async function rewind(api: PluginApi, sessionKey: string, params: Params): Promise<object> {
  const request = checked(params, ["entryId", "what", "preview", "expect", "conflicts"]);
  const { entryId, what = "both", preview, expect, conflicts } = request;
  if (!entryId) throw refusal("invalid", `entryId is required: ${PARAMETERS.entryId[1]}`);
  const transcripts = await openTranscripts(api, sessionKey);
  const sessionId = await idleSession(api, sessionKey);
  const leafEntryId = what === "files" ? undefined : await activeLeaf(api, sessionKey);

  const branch = await transcripts.activeBranch(sessionId);
  const start = branch.findIndex((each) => each.entryId === entryId && each.message.role === "user");
  if (start < 0) throw refusal("not_found", `this chat's active branch has no user message ${JSON.stringify(entryId)}`);
  if (what !== "files" && !leafEntryId) throw refusal("refused", `OpenClaw cannot rewind this chat; ${FILES_ALONE}`);
  if (leafEntryId && isBeforeReset(await transcripts.events(sessionId), entryId)) {
    throw refusal("refused", `OpenClaw cannot take a chat back to before its latest reset; ${FILES_ALONE}`);
  }
  const marks = marksOnlyIn(branch.slice(start), branch.slice(0, start));

  // A plan names the chat's last message too, so that a turn which the preview did not count is never dropped.
  const chatPlan = `@${what}@${entryId}@${branch.at(-1)?.entryId}`;
  if (expect && !expect.endsWith(chatPlan)) {
    throw refusal("conflict", "nothing was changed: the chat or the request is not as previewed; preview again");
  }
  const options = { marks, preview, conflicts, expect: expect?.slice(0, -chatPlan.length) };
  const files = what === "chat" ? NO_FILES : await moveFiles(api, sessionKey, options);
  const answer = { ...files, plan: files.plan + chatPlan, messageCount: leafEntryId ? branch.length - start : 0 };
  if (preview) return answer;

  // A redo after a rewind that undid nothing would take back some earlier undo.
  const undone = files.safety ? { marks } : undefined;
  let editor: object = {};
  if (leafEntryId) {
    const move = async () => {
      editor = await callHost<object>(api, "sessions.rewind", { sessionKey, entryId });
    };
    await moveChat(api, sessionKey, move, { filesBack: undone && { marks, redo: true }, keepsFiles: what === "chat" });
  }
  const takeBack = undone || leafEntryId ? { method: TAKE_BACK, params: { sessionKey, ...undone, leafEntryId } } : null;
  return { ...editor, ...answer, takeBack };
}

async function takeBack(api: PluginApi, sessionKey: string, params: Params): Promise<object> {
  const { marks, leafEntryId, ...options } = checked(params, [
    "marks",
    "leafEntryId",
    "preview",
    "expect",
    "conflicts",
  ]);
  if (!marks && !leafEntryId) throw refusal("invalid", "pass the params of a rewind's takeBack");
  const transcripts = await openTranscripts(api, sessionKey);
  const events = await transcripts.events(await idleSession(api, sessionKey));
  if (leafEntryId && !events.some((event) => event.id === leafEntryId)) {
    throw refusal("not_found", `this chat has no branch ${JSON.stringify(leafEntryId)}`);
  }
  if (leafEntryId && isBeforeReset(events, leafEntryId)) {
    const way = "without leafEntryId, this brings back the files alone";
    throw refusal("refused", `OpenClaw cannot take a chat back to before its latest reset; ${way}`);
  }
  const files = marks ? await moveFiles(api, sessionKey, { ...options, marks, redo: true }) : NO_FILES;
  if (options.preview || !leafEntryId) return files;

  const move = async () => {
    const { tip, rewindBefore } = routeTo(events, leafEntryId);
    const active = await activeLeaf(api, sessionKey);
    if (active === leafEntryId) return;
    if (active !== tip) await callHost(api, "sessions.branches.switch", { sessionKey, leafEntryId: tip });
    if (rewindBefore) await callHost(api, "sessions.rewind", { sessionKey, entryId: rewindBefore });
  };
  await moveChat(api, sessionKey, move, {
    filesBack: marks && files.safety ? { marks } : undefined,
    keepsFiles: !marks,
  });
  return files;
}

export function registerRewind(api: PluginApi): void {
  for (const [name, method] of Object.entries({ "ws-ckpt.rewind": rewind, [TAKE_BACK]: takeBack })) {
    registerMethod(api, name, "operator.admin", ({ sessionKey, ...params }) => {
      const { session } = namedChat(api, sessionKey);
      return inRewindQueue(session, () => method(api, session, params));
    });
  }
}
