// Stands in for the modules of OpenClaw's SDK. A test fills in the sessions and the host's methods.
import type { TranscriptEvent, VisibleMessage } from "../src/host.ts";

export const sessions = new Map<string, { events: TranscriptEvent[]; branch: VisibleMessage[] }>();
export const hostMethods = new Map<string, (params: object) => unknown>();

export async function readSessionTranscriptEvents({ sessionId }: { sessionId: string }): Promise<TranscriptEvent[]> {
  return sessions.get(sessionId)?.events ?? [];
}

export async function readVisibleSessionTranscriptMessageEntries(id: { sessionId: string }): Promise<VisibleMessage[]> {
  return sessions.get(id.sessionId)?.branch ?? [];
}

export async function dispatchGatewayMethod(name: string, params: object): Promise<object> {
  const method = hostMethods.get(name);
  if (!method) return { ok: false, error: { code: "INVALID_REQUEST", message: `unknown method: ${name}` } };
  try {
    return { ok: true, payload: method(params) };
  } catch (error) {
    return { ok: false, error: { code: "UNAVAILABLE", message: (error as Error).message } };
  }
}
