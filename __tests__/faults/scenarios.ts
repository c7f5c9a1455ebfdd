import { basename, join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect } from '@jest/globals';
import { createNodeArchiveHost, createNodeCacheHost, purge } from '../../src/extensions/index.js';
import { createFileSessionStore, TansrSdkError } from '../../src/index.js';
import { filesBelow, testKey, user } from '../support/basics.js';
import { echo, outcomeOf, textsOf } from '../support/world.js';

const PICTURE = { t: 'image', mime: 'image/png', data: Buffer.alloc(300, 7).toString('base64') };
const BACKEND = 'http://127.0.0.1';
const NEW_KEY = testKey(2);
const BOTH_KEYS = [NEW_KEY, testKey(1)];

/**
 * `prepare` runs on a sound disk. `act` runs on a faulty one, and notes in `facts` what it has been told is done.
 * `check` is given what a restart finds, and the facts at the moment of the fault. One that `isShort` is always
 * run thoroughly.
 */
export const SCENARIOS = {
  'the first create': { act: (root, facts) => talk(appAt(root), 'a', ['one'], facts), check: checkConversation },

  create: {
    prepare: (root) => talk(appAt(root), 'other', ['bystander']),
    act: (root, facts) => talk(appAt(root), 'a', ['one'], facts),
    check: checkConversation,
  },

  commit: {
    prepare: twoSessions,
    act: (root, facts) => talk(appAt(root), 'a', ['three', [{ t: 'text', text: 'four' }, PICTURE]], facts),
    check: checkConversation,
  },

  'commit to the store alone': {
    isShort: true,
    prepare: twoSessions,
    async act(root, facts) {
      const { store } = appAt(root);
      const commit = async () => store.commit('a', [...(await store.get('a')).messages, user('three')], {});
      facts.done = await unlessRefused(commit().then(() => true));
    },
    async check(root, facts) {
      const outcomes = [[...facts.saved, 'three'], ...(facts.done ? [] : [facts.saved])];
      expect(outcomes).toContainEqual(textsOf((await appAt(root).store.get('a')).messages));
    },
  },

  "a session's first image": {
    prepare: (root, facts) => talk(appAt(root), 'a', ['one'], facts),
    act: (root, facts) => talk(appAt(root), 'a', ['two', [{ t: 'text', text: 'three' }, PICTURE]], facts),
    check: checkConversation,
  },

  compact: {
    prepare: twoSessions,
    act: (root, facts) => talk(appAt(root), 'a', ['three', 'compact'], facts),
    check: checkConversation,
  },

  delete: deleting(undefined),
  'delete through the backend': deleting(BACKEND),

  'delete from the store alone': {
    isShort: true,
    prepare: twoSessions,
    async act(root, facts) {
      facts.done = await unlessRefused(
        appAt(root)
          .store.delete('a')
          .then(() => true),
      );
    },
    async check(root, facts) {
      const { store } = appAt(root);
      if (!facts.done) {
        expect([[], facts.saved]).toContainEqual(textsOf((await store.get('a'))?.messages ?? []));
        await store.delete('a');
      }
      await expectErased(store, join(root, 'store'));
    },
  },

  'an unanswered delete of a session that only the store has': {
    isShort: true,
    async prepare(root) {
      await talk(appAt(root, testKey(), BACKEND), 'other', ['bystander']);
      await appAt(root).store.create({ sessionId: 'a' });
    },
    async act(root, facts) {
      const fetchImpl = async () => {
        facts.done = true; // From here on, the backend may have acted.
        return new Response(null, { status: 503 });
      };
      const request = { sessionId: 'a', history: true, authorization: { token: 'token', fetchImpl } };
      await unlessRefused(appAt(root, testKey(), BACKEND).cache.delete(request));
    },
    async check(root, facts) {
      const { store, cache } = appAt(root, testKey(), BACKEND);
      expect(await store.get('a')).not.toBeNull();
      if (facts.done) expect(await outcomeOf(cache.open({ mode: 'auto', sessionId: 'a' }))).toBe('delete_pending');
    },
  },

  import: {
    async prepare(root, facts) {
      await twoSessions(root, facts);
      const app = appAt(root);
      facts.exported = await buffer(await app.archive.exportArchive({ sessionIds: ['a'] }));
      await erase(app);
    },
    async act(root, facts) {
      facts.done = await unlessRefused(appAt(root).archive.importArchive({ source: Readable.from([facts.exported]) }));
    },
    async check(root, facts) {
      if (!facts.done) await appAt(root).archive.importArchive({ source: Readable.from([facts.exported]) });
      await checkConversation(root, facts);
    },
  },

  'key rotation': {
    prepare: twoSessions,
    rewrapsOthers: true,
    async act(root, facts) {
      facts.done = await unlessRefused(rotate(appAt(root, BOTH_KEYS)));
    },
    async check(root, facts) {
      if (!facts.done) expect(await rotate(appAt(root, BOTH_KEYS))).toBe(true);
      await checkConversation(root, facts, NEW_KEY);
      expect(textsOf((await appAt(root, NEW_KEY).store.get('other')).messages)).toEqual(['bystander', 're: bystander']);
    },
  },
};

function deleting(baseUrl) {
  return {
    prepare: twoSessions,
    async act(root, facts) {
      facts.done = (await unlessRefused(erase(appAt(root, testKey(), baseUrl))))?.complete;
    },
    async check(root, facts) {
      const app = appAt(root, testKey(), baseUrl);
      if (!facts.done) expect(await erase(app)).toMatchObject({ complete: true });
      await expectErased(app.store, root);
    },
  };
}

async function expectErased(store, below) {
  expect(await store.get('a')).toBeNull();
  const withData = [...filesBelow(below)].filter(([, bytes]) => bytes.length > 0).map(([path]) => path);
  expect(withData.filter((path) => path.includes(basename(store.directoryOf('a'))))).toEqual([]);
}

function appAt(root, key = testKey(), baseUrl) {
  const shared = { store: createFileSessionStore({ dir: join(root, 'store'), key }), authorize: () => true, baseUrl };
  return {
    store: shared.store,
    archive: createNodeArchiveHost({ ...shared, archive: { directory: join(root, 'archive'), key } }),
    cache: createNodeCacheHost({ ...shared, cache: { directory: join(root, 'cache'), key } }),
  };
}

async function twoSessions(root, facts) {
  await talk(appAt(root), 'other', ['bystander']);
  await talk(appAt(root), 'a', ['one', [{ t: 'text', text: 'two' }, PICTURE]], facts);
}

/** `facts.saved` is the latest history that a receipt has covered, and `facts.said` all that was said until then. */
async function talk(app, sessionId, prompts, facts = {}) {
  const settings = { client: echo(), hosts: [app.archive] };
  const session = await unlessRefused(app.cache.open({ mode: 'auto', sessionId, session: settings }));
  if (!session) return undefined;
  let said;
  const note = ({ status }) => {
    if (status === 'completed') Object.assign(facts, { said, saved: textsOf(session.messages()), mayRewrite: false });
  };
  for (const prompt of prompts) {
    if (prompt === 'compact') {
      facts.mayRewrite = true;
      await unlessRefused(session.compact({ keepTurns: 1 }));
    } else {
      await session.run(prompt);
      said = textsOf(session.messages());
    }
    note(await session.drain());
  }
  await session.closeAsync();
  // The fault has passed, so whatever it has left unsaved or unreleased can be mended.
  const receipt = await session.closeAsync({ retryPersistence: true });
  expect(receipt.status).toBe('completed');
  note(receipt);
  return session;
}

/** All that was acknowledged is there, nothing is there twice, and the session goes on. */
async function checkConversation(root, { saved = [], said = [], mayRewrite }, key) {
  const app = appAt(root, key);
  const stored = textsOf((await app.store.get('a'))?.messages ?? []);
  if (mayRewrite) expect(stored).toContain(saved.at(-1));
  else expect(stored.slice(0, saved.length)).toEqual(saved);
  expect(new Set(stored).size).toBe(stored.length);
  if (said.length > 0) expect((await archivedTexts(app)).slice(0, said.length)).toEqual(said);

  expect(await talk(app, 'a', ['later'])).toBeDefined();
  expect(textsOf((await app.store.get('a')).messages)).toEqual([...stored, 'later', 're: later']);
  const archived = await archivedTexts(app);
  expect(archived.slice(-2)).toEqual(['later', 're: later']);
  expect(new Set(archived).size).toBe(archived.length);
  expect(await app.archive.verifyArchive({ sessionId: 'a' })).toMatchObject({ ok: true });
}

async function archivedTexts({ archive }) {
  const { records } = await archive.readArchiveRecords({ sessionId: 'a' });
  return textsOf(records.filter(({ recordKind }) => recordKind === 'turn').flatMap(({ messages }) => messages));
}

function erase({ archive, cache }) {
  const authorization = { token: 'token', fetchImpl: async () => Response.json({ deleted: true, sessionId: 'a' }) };
  return purge({ hosts: [archive, cache], sessionIds: ['a'], history: true, authorization });
}

async function rotate({ store, archive, cache }) {
  for (const medium of [store, archive, cache]) if (!(await medium.rotateKey()).complete) return false;
  return true;
}

/** A call may fail, with an error of ours. */
function unlessRefused(call) {
  return call.catch((error) => {
    expect(error).toBeInstanceOf(TansrSdkError);
  });
}
