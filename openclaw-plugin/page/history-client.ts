// One chat's messages, from the newest backwards. It uses ws-ckpt's `chat.history.paged`, which reaches across resets,
// and OpenClaw's own `chat.history` where that is absent. It imports nothing: copy it into your own client.

/** Calls a gateway method, and rejects with an Error that has the gateway's message. */
export type Request = <Answer>(method: string, params: object) => Promise<Answer>;

export interface Block {
  type: string;
  text?: string;
  id?: string;
  name?: string;
  arguments?: unknown;
}

export interface Message {
  role: string;
  content?: string | Block[];
  timestamp?: number;
  idempotencyKey?: string;
  toolCallId?: string;
  toolName?: string;
  isError?: boolean;
  errorMessage?: string;
  __openclaw?: { seq?: number; id?: string; kind?: string; truncated?: boolean };
}

interface Page {
  messages: Message[];
  hasMore: boolean;
  epoch: unknown;
}

const PAGE = 100;
const NATIVE_MOST = 1000;
/** A gateway answers a client that is not an admin with the second, even for a method that does not exist. */
const ABSENT = /unknown method|missing scope: operator\.admin/;

const seqOf = (message: Message | undefined): number => message?.__openclaw?.seq ?? 0;

/** Wait for one call to settle before making the next. */
export class ChatHistory {
  /** Oldest first. */
  messages: Message[] = [];
  hasMore = false;
  /** False once the gateway has turned out to lack `chat.history.paged`. */
  paged = true;

  #request: Request;
  #sessionKey: string;
  #epoch: unknown;

  constructor(request: Request, sessionKey: string) {
    this.#request = request;
    this.#sessionKey = sessionKey;
  }

  /** Loads the newest page, and on later calls what has arrived since. */
  async refresh(): Promise<void> {
    if (!this.paged) return this.#loadNative(Math.max(this.messages.length, PAGE));
    let page: Page;
    try {
      page = await this.#page();
    } catch (error) {
      if (!ABSENT.test((error as Error).message)) throw error;
      this.paged = false;
      return this.refresh();
    }
    const newest = seqOf(this.messages.at(-1));
    let fresh = page.messages;
    while (page.epoch === this.#epoch && page.hasMore && seqOf(fresh[0]) > newest + 1) {
      page = await this.#page(seqOf(fresh[0]));
      fresh = [...page.messages, ...fresh];
    }
    if (page.epoch === this.#epoch) {
      this.messages = [...this.messages, ...fresh.filter((message) => seqOf(message) > newest)];
    } else if (fresh === page.messages) {
      // The first page, or the past has changed and the numbers that we hold mean other messages.
      [this.messages, this.hasMore, this.#epoch] = [fresh, page.hasMore, page.epoch];
    } else {
      await this.refresh();
    }
  }

  async loadOlder(): Promise<void> {
    if (!this.hasMore) return;
    if (!this.paged) return this.#loadNative(this.messages.length + PAGE);
    const page = await this.#page(seqOf(this.messages[0]));
    if (page.epoch !== this.#epoch) return this.refresh();
    [this.messages, this.hasMore] = [[...page.messages, ...this.messages], page.hasMore];
  }

  /** Puts the whole of a message in place of its cut form. Needs `paged`. */
  async loadWhole(cut: Message): Promise<void> {
    const params = { sessionKey: this.#sessionKey, seq: seqOf(cut) };
    const whole = await this.#request<Message>("chat.history.message", params);
    this.messages = this.messages.map((message) => (message === cut ? whole : message));
  }

  #page(before?: number): Promise<Page> {
    return this.#request("chat.history.paged", { sessionKey: this.#sessionKey, limit: PAGE, before });
  }

  /** Its offsets count from the newest message and move as others arrive, so all that is wanted is read anew. */
  async #loadNative(wanted: number): Promise<void> {
    let messages: Message[] = [];
    let page: { messages: Message[]; hasMore?: boolean; nextOffset?: number } | undefined;
    do {
      const limit = Math.min(wanted - messages.length, NATIVE_MOST);
      page = await this.#request("chat.history", { sessionKey: this.#sessionKey, limit, offset: page?.nextOffset });
      messages = [...(page?.messages ?? []), ...messages];
    } while (page?.hasMore && messages.length < wanted);
    this.messages = messages;
    // Old releases have no offsets and do not say.
    this.hasMore = page?.hasMore ?? (messages.length >= wanted && wanted < NATIVE_MOST);
  }
}
