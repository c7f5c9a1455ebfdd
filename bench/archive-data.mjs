import assert from 'node:assert/strict';
import { join } from 'node:path';
import { createNodeArchiveHost } from '../dist/extensions/index.js';
import { createFileSessionStore } from '../dist/index.js';

const keyOf = (fill) => ({ id: 'bench', bytes: Buffer.alloc(32, fill) });

export function storeIn(directory, keyFill = 1) {
  return createFileSessionStore({ dir: join(directory, 'store'), key: keyOf(keyFill) });
}

export function hostIn(directory, keyFill = 1) {
  const archive = { directory: join(directory, 'archive'), key: keyOf(keyFill) };
  return createNodeArchiveHost({ store: storeIn(directory, keyFill), archive });
}

/** A question, and an answer of about `length` characters. */
export function turnOf(name, length) {
  const answer = ''.padEnd(length, `This is a line of the answer to question ${name}, in plain words.\n`);
  return [
    { role: 'user', blocks: [{ t: 'text', text: `What about question ${name}?` }] },
    { role: 'assistant', blocks: [{ t: 'text', text: answer }] },
  ];
}

export async function record(host, sessionId, turns) {
  const session = await host.open({ mode: 'fresh', sessionId });
  for (const messages of turns) {
    await session.append(messages);
    await session.drain();
  }
  assert.equal((await session.closeAsync()).status, 'completed');
}
