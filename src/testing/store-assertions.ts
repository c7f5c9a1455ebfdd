import assert from 'node:assert/strict';
import type { Message } from '../model/messages.js';
import type { SessionStore } from '../store/session-store.js';

/** As JSON, so that neither an `undefined` field nor an object from another realm counts as a difference. */
export function assertSame(actual: unknown, expected: unknown): void {
  assert.deepEqual(JSON.parse(JSON.stringify({ value: actual })), JSON.parse(JSON.stringify({ value: expected })));
}

export async function assertHistory(store: SessionStore, id: string, expected: readonly Message[]): Promise<void> {
  assertSame((await store.get(id))?.messages, expected);
}

export async function assertListed(store: SessionStore, expected: readonly string[], page = {}): Promise<void> {
  assertSame(
    (await store.list(page)).map(({ sessionId }) => sessionId),
    expected,
  );
}

/** `count` messages. A shorter conversation on the same topic is the start of a longer one. */
export function conversation(count: number, topic = 'message'): Message[] {
  return Array.from({ length: count }, (_, index) => ({
    role: index % 2 === 0 ? 'user' : 'assistant',
    blocks: [{ t: 'text', text: `${topic} ${index}` }],
  }));
}

export async function seed(store: SessionStore, sessionId: string, history: readonly Message[]): Promise<void> {
  await store.create({ sessionId });
  await store.commit(sessionId, history, { rewritten: false });
}
