import assert from 'node:assert/strict';
import { setTimeout } from 'node:timers/promises';
import type { Message } from '../model/messages.js';
import type { SessionStore } from '../store/session-store.js';
import { assertHistory, assertListed, assertSame, conversation, seed } from './store-assertions.js';

const META = { tansr: { incarnation: 'i-1', applicationScopeId: null, endUserId: 'ann' }, tags: ['é', 1, false] };
const AWKWARD_IDS = ['a', 'A', 'a ', '../a', 'a/b', 'a\\b', '.', '%', '_', "'; --", '__proto__', 'a\0', 'é', 'e\u0301'];
const LONG_IDS = ['😀'.repeat(256), `${'😀'.repeat(255)}a`];

const EVERY_BLOCK: readonly Message[] = [
  {
    role: 'user',
    blocks: [
      { t: 'text', text: 'lines\r\n"quotes" \\ \0 \u2028 😀' },
      { t: 'image', mime: 'image/png', data: 'AAEC' },
    ],
  },
  {
    role: 'assistant',
    blocks: [
      { t: 'thinking', text: '', signature: 'signed' },
      { t: 'opaque', provider: 'some', payload: { deep: [[null, 0.1, -1e21]] } },
      { t: 'tool_call', id: 'call-1', name: 'search', args: { zebra: 1, a: 2, mouse: {} } },
    ],
  },
  { role: 'user', blocks: [{ t: 'tool_result', callId: 'call-1', content: 'nothing', isError: true }] },
];

/** A store's clock may count whole milliseconds. */
const tick = (): Promise<void> => setTimeout(20);

export const REQUIRED_CHECKS: Readonly<Record<string, (store: SessionStore) => Promise<void>>> = {
  async 'an empty store lists nothing and gets null'(store) {
    await assertListed(store, []);
    assert.equal(await store.get('unknown'), null);
  },

  async 'create keeps the id, title and meta, and starts an empty history'(store) {
    const created = await store.create({ sessionId: 's', title: 'Title', meta: META });
    for (const meta of [created, (await store.get('s'))?.meta, (await store.list())[0]]) {
      assertSame([meta?.sessionId, meta?.title, meta?.meta], ['s', 'Title', META]);
      assert.equal(meta?.createdAt, new Date(created.createdAt).toISOString());
      assert.ok(Date.parse(meta.updatedAt) >= Date.parse(meta.createdAt), 'updatedAt is not before createdAt');
    }
    await assertHistory(store, 's', []);
  },

  async 'create without an id makes a new one each time'(store) {
    const [one, other] = [await store.create({}), await store.create({})];
    assert.notEqual(one.sessionId, other.sessionId);
    await assertHistory(store, one.sessionId, []);
  },

  async 'create on a used id changes nothing and gives the existing record'(store) {
    const first = await store.create({ sessionId: 's', title: 'First', meta: META });
    await store.commit('s', conversation(2), { rewritten: false });
    await tick();
    const again = await store.create({ sessionId: 's', title: 'Second', meta: {} });
    for (const meta of [again, (await store.get('s'))?.meta]) {
      assertSame([meta?.createdAt, meta?.title, meta?.meta], [first.createdAt, 'First', META]);
    }
    await assertHistory(store, 's', conversation(2));
  },

  async 'each commit gives the whole history, and a repeated one doubles nothing'(store) {
    await store.create({ sessionId: 's' });
    for (const count of [0, 1, 4, 4, 5]) {
      await store.commit('s', conversation(count), { rewritten: false });
      await assertHistory(store, 's', conversation(count));
    }
  },

  async 'a rewrite replaces the history, and later commits extend it'(store) {
    await seed(store, 's', conversation(6));
    for (const history of [conversation(2, 'short'), conversation(2, 'as long'), [], conversation(9, 'summary')]) {
      await store.commit('s', history, { rewritten: true, reason: 'compaction' });
      await assertHistory(store, 's', history);
    }
    await store.commit('s', conversation(10, 'summary'), { rewritten: false });
    await assertHistory(store, 's', conversation(10, 'summary'));
  },

  async "every kind of block comes back as it was, a tool call's arguments in their order"(store) {
    await seed(store, 's', EVERY_BLOCK);
    await assertHistory(store, 's', EVERY_BLOCK);
    const call = (await store.get('s'))?.messages[1]?.blocks[2];
    // A provider's prompt cache needs the same bytes after a restart.
    assert.equal(JSON.stringify(call?.t === 'tool_call' && call.args), '{"zebra":1,"a":2,"mouse":{}}');
  },

  async 'a long history and a large message come back whole'(store) {
    const history = [...conversation(2000), ...conversation(1, 'x'.repeat(3 * 2 ** 20))];
    await seed(store, 's', history);
    await assertHistory(store, 's', history);
  },

  async "changing the caller's array after a commit changes nothing stored"(store) {
    const history = conversation(2);
    await seed(store, 's', history);
    history.pop();
    await assertHistory(store, 's', conversation(2));
  },

  async 'ids that differ in any way are different sessions, written at once'(store) {
    const ids = [...AWKWARD_IDS, ...LONG_IDS];
    await Promise.all(ids.map((id) => seed(store, id, conversation(2, id))));
    for (const id of ids) await assertHistory(store, id, conversation(2, id));
    assertSame((await store.list()).map(({ sessionId }) => sessionId).sort(), ids.toSorted());
  },

  async 'list gives the latest first, in pages, without messages'(store) {
    for (const sessionId of ['b', 'a', 'c']) {
      await store.create({ sessionId });
      await tick();
    }
    await store.commit('a', conversation(1), { rewritten: false });
    await assertListed(store, ['a', 'c', 'b']);
    await assertListed(store, ['a', 'c'], { limit: 2 });
    await assertListed(store, ['c'], { offset: 1, limit: 1 });
    await assertListed(store, [], { offset: 3 });
    assert.ok(!(await store.list()).some((meta) => 'messages' in meta), 'list gives metadata only');
  },

  async 'delete erases one session, and can be repeated'(store) {
    await seed(store, 's', conversation(2));
    await seed(store, 's2', conversation(3));
    await store.delete('s');
    await store.delete('s');
    assert.equal(await store.get('s'), null);
    await assertListed(store, ['s2']);
    await assertHistory(store, 's2', conversation(3));
  },

  async 'a commit does not bring a deleted session back'(store) {
    await seed(store, 's', conversation(2));
    await store.delete('s');
    for (const rewritten of [false, true]) {
      await assert.rejects(async () => store.commit('s', conversation(3), { rewritten }));
    }
    assert.equal(await store.get('s'), null);
  },

  async 'an id that is used again starts from nothing'(store) {
    await store.create({ sessionId: 's', title: 'Old', meta: META });
    await store.commit('s', conversation(4), { rewritten: false });
    await store.delete('s');
    await seed(store, 's', conversation(1, 'new'));
    await assertHistory(store, 's', conversation(1, 'new'));
    const meta = (await store.get('s'))?.meta;
    assertSame([meta?.title, meta?.meta?.tansr], [undefined, undefined]);
  },
};

/** `reopen` gives another store object over the same data, or the same one where there is no such thing. */
export type StoreCheck<Store> = (store: Store, reopen: () => Promise<SessionStore>) => Promise<void>;

export const REOPEN_CHECKS: Readonly<Record<string, StoreCheck<SessionStore>>> = {
  async 'a reopened store has the histories and the metadata, and not what was deleted'(store, reopen) {
    const { createdAt } = await store.create({ sessionId: 's', title: 'Title', meta: META });
    await store.commit('s', EVERY_BLOCK, { rewritten: false });
    await seed(store, 'gone', conversation(2));
    await store.delete('gone');
    await store.flush?.();
    const reopened = await reopen();
    await assertListed(reopened, ['s']);
    await assertHistory(reopened, 's', EVERY_BLOCK);
    const meta = (await reopened.get('s'))?.meta;
    assertSame([meta?.createdAt, meta?.title, meta?.meta], [createdAt, 'Title', META]);
  },

  async 'a reopened store extends the history where it ended'(store, reopen) {
    await seed(store, 's', conversation(2));
    await store.flush?.();
    const reopened = await reopen();
    await reopened.commit('s', conversation(5), { rewritten: false });
    await reopened.flush?.();
    await assertHistory(await reopen(), 's', conversation(5));
  },
};
