import { join } from 'node:path';
import { createFileSessionStore } from '@tansr/sdk';
import { createNodeArchiveHost, createNodeCacheHost } from '@tansr/sdk/extensions';
import { scriptedModel } from '@tansr/sdk/testing';

/** What an app sets up at each start: its own store, and two hosts that borrow it. */
export function startApp(root, keyHex) {
  const key = { id: 'demo', bytes: Buffer.from(keyHex, 'hex') };
  const store = createFileSessionStore({ dir: join(root, 'store'), key });
  const shared = { store, baseUrl: 'https://backend.invalid' };
  const archiveHost = createNodeArchiveHost({ ...shared, archive: { directory: join(root, 'archive'), key } });
  const cacheHost = createNodeCacheHost({ ...shared, cache: { directory: join(root, 'cache'), key } });
  const open = (mode, sessionId, session) =>
    cacheHost.open({ mode, sessionId, session: { hosts: [archiveHost], ...session } });
  return { store, archiveHost, cacheHost, open };
}

/** A real endpoint if the environment names one, and otherwise a script. */
export function chooseModel() {
  const { TANSR_BASE_URL: baseUrl, TANSR_TOKEN: token, TANSR_MODEL: model } = process.env;
  if (baseUrl && token && model) return { name: model, source: { baseUrl, token, model, maxTokens: 48 } };
  const client = scriptedModel(({ messages }) => `Messages so far: ${messages.length}.`);
  return { name: 'a scripted model', source: { client } };
}

export function report(label, text) {
  console.log(`${label.padEnd(10)}${text}`);
}
