import { rmSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { createHosts } from '../../src/extensions/index.js';
import { gate } from '../support/basics.js';
import { SEED } from '../support/seeded.js';
import { echo, HOST_KINDS, hooked, outcomeOf, textsOf, world } from '../support/world.js';

const RUNS = Number(process.env.TANSR_RUNS ?? 150);

const id = fc.constantFrom('a', 'b');
const kind = fc.constantFrom(...HOST_KINDS);
const kinds = fc.constantFrom(HOST_KINDS, HOST_KINDS, ['archive'], ['cache']);
const step = fc.oneof(
  { weight: 6, arbitrary: fc.tuple(fc.constant('open'), id, kinds) },
  { weight: 4, arbitrary: fc.tuple(fc.constant('send'), id) },
  { weight: 8, arbitrary: fc.tuple(fc.constantFrom('close', 'drain', 'drain', 'force', 'hang', 'unhang'), id) },
  { weight: 5, arbitrary: fc.tuple(fc.constantFrom('beginDelete', 'endDeletes'), id, kind, fc.boolean()) },
  { weight: 3, arbitrary: fc.tuple(fc.constantFrom('purge', 'erase'), id) },
  { weight: 1, arbitrary: fc.tuple(fc.constant('dispose'), id, kind) },
);

/** The state table, written out again, beside both real hosts. `hang` gives a session work that ignores its close. */
class Model {
  /** The sessions that hold a host. */
  holders = new Map();
  /** The prompts that must be in the store; after a force, `sure` allows fewer. */
  stored = new Map();
  /** The ids that each host has data of. */
  held = { archive: new Set(), cache: new Set() };
  deletes = [];
  disposed = new Set();
  prompts = 0;

  constructor() {
    const authorize = ({ operation, authorization }) =>
      operation !== 'delete' || (authorization?.gate.pass().then(() => true) ?? true);
    this.app = world({ wrapStore: hooked, authorize });
    this.handle = createHosts({ hosts: this.app.hosts });
  }

  holdersOf(kind) {
    return [...this.holders.values()].filter(({ kinds }) => kinds.includes(kind));
  }

  isDeleting(kind) {
    return this.deletes.some((one) => one.kind === kind);
  }

  async open(sessionId, kinds) {
    const [host, ...hosts] = kinds.map((kind) => this.app[kind]);
    const opening = host.open({ mode: 'auto', sessionId, session: { client: echo(), hosts } });
    const refusal =
      kinds
        .map((kind) => (this.disposed.has(kind) ? 'host_disposed' : this.isDeleting(kind) && 'delete_in_flight'))
        .find(Boolean) ||
      (this.holders.has(sessionId) && 'session_busy') ||
      (!this.stored.has(sessionId) && kinds.some((kind) => this.held[kind].has(sessionId)) && 'history_mismatch') ||
      (kinds.some((kind) => this.stored.get(sessionId)?.stale.has(kind)) && 'history_mismatch');
    // A session that hangs in its close is waited for, which would only make this slow.
    if (refusal === 'session_busy' && this.holders.get(sessionId).closed) {
      await this.unhang(sessionId);
      if ((await outcomeOf(opening)) === 'ok') await this.opened(await opening, kinds);
      return;
    }
    expect(await outcomeOf(opening)).toBe(refusal || 'ok');
    if (!refusal) await this.opened(await opening, kinds);
  }

  async opened(session, kinds) {
    const { sessionId } = session;
    const prompts = promptsOf(session.messages());
    const stale = new Set(HOST_KINDS.filter((kind) => this.held[kind].has(sessionId)));
    const known = this.stored.get(sessionId) ?? { sent: [], sure: 0, stale };
    expect(prompts.length).toBeGreaterThanOrEqual(known.sure);
    expect(prompts).toEqual(known.sent.slice(0, prompts.length));
    this.stored.set(sessionId, { ...known, sent: prompts, sure: prompts.length });
    for (const kind of kinds) this.held[kind].add(sessionId);
    this.holders.set(sessionId, { session, kinds, closed: false, hang: undefined });
  }

  send(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    const prompt = `prompt ${(this.prompts += 1)}`;
    if (holder.closed) return expect(() => holder.session.send(prompt)).toThrow('closed');
    holder.session.send(prompt);
    this.stored.get(sessionId).sent.push(prompt);
  }

  hang(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder || holder.closed || holder.hang) return;
    holder.hang = gate();
    void holder.session.track(holder.hang.opened);
  }

  async unhang(sessionId) {
    const holder = this.holders.get(sessionId);
    holder?.hang?.open();
    if (holder) holder.hang = undefined;
    if (holder?.closed) await this.drain(sessionId);
  }

  async close(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    holder.session.close();
    holder.closed = true;
    // Its release is under way from here on; only a receipt says when it is over.
    expect(await outcomeOf(holder.hang ? this.app[holder.kinds[0]].dispose() : holder.session.drain())).toBe(
      holder.hang ? 'sessions_active' : 'ok',
    );
    await this.drain(sessionId);
  }

  async drain(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    const receipt = await holder.session.drain({ timeoutMs: holder.hang ? 0 : Infinity });
    expect(receipt).toMatchObject({ status: holder.hang ? 'timeout' : 'completed', closed: holder.closed });
    if (holder.hang) return;
    const stored = this.stored.get(sessionId);
    stored.sure = stored.sent.length;
    expect(promptsOf((await this.app.store.get(sessionId)).messages)).toEqual(stored.sent);
    if (holder.kinds.includes('archive'))
      expect(await this.archivedPrompts(sessionId)).toEqual(expect.arrayContaining(stored.sent));
    if (holder.closed) this.holders.delete(sessionId);
  }

  async force(sessionId) {
    const holder = this.holders.get(sessionId);
    if (!holder) return;
    const receipt = await holder.session.closeAsync({ timeoutMs: 0, force: true });
    expect(holder.hang ? ['failed'] : ['failed', 'completed']).toContain(receipt.status);
    const stored = this.stored.get(sessionId);
    if (receipt.status === 'completed') stored.sure = stored.sent.length;
    this.holders.delete(sessionId);
    await holder.session.drain({ timeoutMs: Infinity });
    await this.app.files.flush();
  }

  async beginDelete(sessionId, kind, history) {
    const authorization = { gate: gate() };
    // Two deletes of one id would race for the history.
    if (this.deletes.some((one) => one.sessionId === sessionId)) return;
    const deleted = outcomeOf(this.app[kind].delete({ sessionId, history, authorization }));
    const refusal = this.disposed.has(kind) ? 'host_disposed' : this.holdersOf(kind).length > 0 && 'sessions_active';
    if (refusal) expect(await deleted).toBe(refusal);
    else this.deletes.push({ sessionId, kind, history, deleted, ...authorization });
  }

  async endDeletes() {
    for (const { sessionId, kind, history, deleted, gate: held } of this.deletes.splice(0)) {
      held.open();
      // It is open on the other host alone.
      const isBusy = history && this.holders.has(sessionId);
      await expect(deleted).resolves.toBe(isBusy ? 'session_busy' : 'ok');
      if (!isBusy) this.forget(sessionId, [kind], history);
    }
    await this.expectStored();
  }

  async purge(sessionId) {
    const purged = this.handle.purge({ sessionIds: [sessionId], history: true });
    if (this.disposed.size > 0) return expect(await outcomeOf(purged)).toBe('host_disposed');
    const isBusy = this.holders.has(sessionId);
    const isThere = this.stored.has(sessionId) || HOST_KINDS.some((kind) => this.held[kind].has(sessionId));
    const outcome = isBusy ? 'busy' : isThere ? 'deleted' : 'absent';
    expect(await purged).toMatchObject({ complete: !isBusy, [outcome]: [sessionId] });
    if (!isBusy) this.forget(sessionId, HOST_KINDS, true);
    await this.expectStored();
  }

  async erase(sessionId) {
    if (this.disposed.size > 0) return;
    const erased = this.handle.erase({ sessionIds: [sessionId] });
    this.holders.get(sessionId)?.hang?.open();
    expect((await erased).complete).toBe(true);
    const session = this.holders.get(sessionId)?.session;
    if (session) expect(await session.drain()).toMatchObject({ closed: true, pendingWork: [] });
    this.holders.delete(sessionId);
    this.forget(sessionId, HOST_KINDS, true);
    await this.expectStored();
  }

  async dispose(_sessionId, kind) {
    const refusal = this.isDeleting(kind) ? 'delete_in_flight' : this.holdersOf(kind).length > 0 && 'sessions_active';
    expect(await outcomeOf(this.app[kind].dispose())).toBe(refusal || 'ok');
    if (!refusal) this.disposed.add(kind);
  }

  forget(sessionId, kinds, history) {
    for (const kind of kinds) {
      this.held[kind].delete(sessionId);
      this.stored.get(sessionId)?.stale.delete(kind);
    }
    if (history) this.stored.delete(sessionId);
  }

  async archivedPrompts(sessionId) {
    const { records } = await this.app.archive.readArchiveRecords({ sessionId });
    return promptsOf(records.flatMap(({ messages }) => messages));
  }

  /** Each part has exactly what no call has said is deleted. */
  async expectStored() {
    const { store, archive, cache } = world({ root: this.app.root });
    const ids = await Promise.all(
      [store, archive, cache].map(async (part) => new Set((await part.list()).map((row) => row.sessionId))),
    );
    expect(ids).toEqual([new Set(this.stored.keys()), this.held.archive, this.held.cache]);
  }

  /** Whatever has happened, the rule gets the hosts disposed, and leaves what was not deleted. */
  async finish() {
    for (const sessionId of this.holders.keys()) {
      await this.unhang(sessionId);
      await this.close(sessionId);
    }
    await this.endDeletes();
    for (const kind of HOST_KINDS) await this.dispose(undefined, kind);
    expect(this.disposed.size).toBe(2);
    rmSync(this.app.root, { recursive: true });
  }
}

const promptsOf = (messages) => textsOf(messages.filter(({ role }) => role === 'user'));

test(
  'any interleaving of open, send, close, drain, force, delete, purge, erase and dispose follows the state table',
  async () => {
    const property = fc.property(fc.array(step, { maxLength: 30, size: 'max' }), async (steps) => {
      const model = new Model();
      for (const [action, ...rest] of steps) {
        await model[action](...rest);
        for (const kind of HOST_KINDS) expect(model.app[kind].sessions()).toHaveLength(model.holdersOf(kind).length);
      }
      await model.finish();
    });
    await fc.assert(property, { seed: SEED, numRuns: RUNS });
  },
  60_000 + RUNS * 200,
);
