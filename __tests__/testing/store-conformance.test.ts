import { randomUUID } from 'node:crypto';
import { dirname } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { createFileSessionStore } from '../../src/store/create-store.js';
import { storeConformance } from '../../src/testing/store-conformance.js';
import { temporaryDirectory, testKey } from '../support/basics.js';

describe.each([
  ['plain files', 'none'],
  ['sealed files', testKey()],
])('%s', (_name, key) => {
  const cases = storeConformance({
    createStore: () => createFileSessionStore({ dir: temporaryDirectory(), key }),
    reopen: (store) => createFileSessionStore({ dir: dirname(store.directoryOf('any')), key }),
    optionalMethods: ['flush', 'getHistoryPage', 'getMeta', 'update', 'lease'],
  });
  for (const { name, run } of cases) test(name, run);
});

function fiveMethodStore() {
  const records = new Map();
  const now = () => new Date().toISOString();
  return {
    async create({ sessionId = randomUUID(), title, meta } = {}) {
      if (!records.has(sessionId)) {
        const createdAt = now();
        records.set(sessionId, { meta: { sessionId, title, meta, createdAt, updatedAt: createdAt }, messages: [] });
      }
      return records.get(sessionId).meta;
    },
    get: async (id) => records.get(id) ?? null,
    async list({ offset = 0, limit = Infinity } = {}) {
      const metas = [...records.values()].map(({ meta }) => meta);
      return metas.sort((a, b) => b.updatedAt.localeCompare(a.updatedAt)).slice(offset, offset + limit);
    },
    async commit(id, history) {
      records.set(id, { meta: { ...records.get(id).meta, updatedAt: now() }, messages: [...history] });
    },
    delete: async (id) => records.delete(id),
  };
}

describe("an app's five-method store", () => {
  for (const { name, run } of storeConformance({ createStore: fiveMethodStore })) test(name, run);
});

test.each([
  ['drops meta', /create keeps/, (store) => ({ create: (record) => store.create({ ...record, meta: undefined }) })],
  ['deletes nothing', /delete erases/, () => ({ delete: async () => {} })],
  ['lists oldest first', /latest first/, (store) => ({ list: async (page) => (await store.list(page)).reverse() })],
  ['folds case', /ids that differ/, (store) => ({ get: (id) => store.get(id.toLowerCase()) })],
  [
    'creates on commit',
    /deleted session back/,
    (store) => ({ commit: (id, history) => store.create({ sessionId: id }).then(() => store.commit(id, history)) }),
  ],
])('a store that %s fails', async (_name, caseName, flaw) => {
  const store = fiveMethodStore();
  const cases = storeConformance({ createStore: () => ({ ...store, ...flaw(store) }) });
  await expect(cases.find(({ name }) => caseName.test(name)).run()).rejects.toMatchObject({ code: 'ERR_ASSERTION' });
});
