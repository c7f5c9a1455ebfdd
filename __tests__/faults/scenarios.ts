import { cpSync } from 'node:fs';
import { basename, join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { expect } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { TansrSdkError } from '../../src/index.js';
import { filesBelow, testKey, user } from '../support/basics.js';
import { expectWhole } from '../support/stored-sample.js';
import { echo, outcomeOf, textsOf } from '../support/world.js';

const PICTURE = { t: 'image', mime: 'image/png', data: Buffer.alloc(300, 7).toString('base64') };
const BACKEND = 'http://127.0.0.1';
const FORMAT_1 = fileURLToPath(new URL('../fixtures/formats/1', import.meta.url));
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
    async prepare(root, facts) {
      await twoSessions(root, facts);
      await appAt(root).placeHold({ sessionIds: ['other'], reason: 'a case' });
    },
    rewrapsOthers: true,
    async act(root, facts) {
      facts.done = (await unlessRefused(appAt(root, BOTH_KEYS).rotateKey()))?.complete;
    },
    async check(root, facts) {
      if (!facts.done) expect((await appAt(root, BOTH_KEYS).rotateKey()).complete).toBe(true);
      await checkConversation(root, facts, NEW_KEY);
      const app = appAt(root, NEW_KEY);
      expect(textsOf((await app.store.get('other')).messages)).toEqual(['bystander', 're: bystander']);
      expect([await app.holds(), await app.erasures()]).toMatchObject([[{ reason: 'a case' }], [{ kind: 'hold' }]]);
    },
  },

  'the erasure of a person': {
    async prepare(root) {
      await talk(appAt(root), 'other', ['bystander']);
      for (const sessionId of ['a', 'b']) await talk(appAt(root), sessionId, ['one'], {}, 'ada');
    },
    async act(root, facts) {
      facts.done = (await unlessRefused(appAt(root).erase({ endUserId: 'ada' })))?.complete;
    },
    async check(root, facts) {
      const app = appAt(root);
      const recorded = () => app.erasures({ endUserId: 'ada' });
      // Before any recovery: what the ledger says is true.
      for (const sessionId of ['a', 'b']) {
        const isClaimed =
          (await recorded()).some(({ complete }) => complete) || (await app.erasures({ sessionId })).length > 0;
        if (isClaimed) await expectErased(app.store, root, sessionId);
      }
      if (!facts.done) expect(await app.erase({ endUserId: 'ada' })).toMatchObject({ complete: true });
      for (const sessionId of ['a', 'b']) await expectErased(app.store, root, sessionId);
      const entries = await recorded();
      expect([entries.at(-1).complete, entries.reduce((sum, entry) => sum + entry.sessionCount, 0)]).toEqual([true, 2]);
    },
  },

  'a legal hold': {
    prepare: twoSessions,
    async act(root, facts) {
      facts.done = await unlessRefused(appAt(root).placeHold({ sessionIds: ['a'], reason: 'a case' }));
    },
    async check(root, facts) {
      const app = appAt(root);
      if (!facts.done && (await app.erasures()).length === 0)
        await app.placeHold({ sessionIds: ['a'], reason: 'a case' });
      // Each part by itself.
      const calls = [app.store.delete('a'), ...[app.archive, app.cache].map((host) => host.delete({ sessionId: 'a' }))];
      expect(await Promise.all(calls.map(outcomeOf))).toEqual(Array(3).fill('legal_hold'));
      expect([await app.holds(), await app.erasures()]).toMatchObject([{ length: 1 }, { length: 1 }]);
    },
  },

  'the first write to data of format 1': {
    prepare: (root) =>
      ['store', 'archive', 'cache'].forEach((part) =>
        cpSync(join(FORMAT_1, part), join(root, part), { recursive: true }),
      ),
    async act(root, facts) {
      facts.done = await talk(appAt(root), 'sealed', [], {}, 'ada');
    },
    async check(root) {
      await expectWhole(appAt(root));
      expect(await talk(appAt(root), 'sealed', ['later'], {}, 'ada')).toBeDefined();
      expect((await appAt(root).verify({ endUserId: 'ada' })).problems).toEqual([]);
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
      if (!facts.done) {
        // Finishing what is pending leaves all of the session, or none.
        const finished = await app.purge({ pending: true, all: true, authorization: AUTHORIZATION });
        expect(finished.complete).toBe(true);
        if (finished.deleted.length === 0 && (await app.store.get('a'))) {
          expect(await archivedTexts(app)).toEqual(facts.said);
          expect((await app.list({ sessionIds: ['a'] })).sessions).toMatchObject([
            { state: 'ready', heldIn: { length: 3 } },
          ]);
          expect(await erase(app)).toMatchObject({ complete: true, deleted: ['a'] });
        }
      }
      await expectErased(app.store, root);
    },
  };
}

async function expectErased(store, below, sessionId = 'a') {
  expect(await store.get(sessionId)).toBeNull();
  const withData = [...filesBelow(below)].filter(([, bytes]) => bytes.length > 0).map(([path]) => path);
  expect(withData.filter((path) => path.includes(basename(store.directoryOf(sessionId))))).toEqual([]);
}

function appAt(root, key = testKey(), baseUrl) {
  return createHosts({ directory: root, key, authorize: () => true, baseUrl });
}

async function twoSessions(root, facts) {
  await talk(appAt(root), 'other', ['bystander']);
  await talk(appAt(root), 'a', ['one', [{ t: 'text', text: 'two' }, PICTURE]], facts);
}

/** `facts.saved` is the latest history that a receipt has covered, and `facts.said` all that was said until then. */
async function talk(app, sessionId, prompts, facts = {}, endUserId) {
  const session = await unlessRefused(app.open({ sessionId, endUserId, session: { client: echo() } }));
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
  expect((await app.verify({ all: true })).problems).toEqual([]);
}

async function archivedTexts({ archive }) {
  const { records } = await archive.readArchiveRecords({ sessionId: 'a' });
  return textsOf(records.filter(({ recordKind }) => recordKind === 'turn').flatMap(({ messages }) => messages));
}

const AUTHORIZATION = { token: 'token', fetchImpl: async () => Response.json({ deleted: true, sessionId: 'a' }) };

function erase(app) {
  return app.purge({ sessionIds: ['a'], history: true, authorization: AUTHORIZATION });
}

/** A call may fail, with an error of ours. */
function unlessRefused(call) {
  return call.catch((error) => {
    expect(error).toBeInstanceOf(TansrSdkError);
  });
}
