import { randomUUID } from 'node:crypto';
import { frozenJson } from '../input/json.js';
import { abortSignal, boolean, checkOptions, duration, identifier, integer, invalidOption } from '../input/options.js';
import { record, required, text } from '../input/options.js';
import { leaseLost, sessionBusy, sessionNotFound } from '../journal/faults.js';
import { requireHeader, type Header, type JournalEntry } from '../journal/header.js';
import type { Journal } from '../journal/journal.js';
import type { LogWriter } from '../journal/log-writer.js';
import { rotateKey, type KeyRotation } from '../journal/rotate-key.js';
import { Budget } from '../lifecycle/budget.js';
import { Serial } from '../lifecycle/serial.js';
import { forgetHistory, readHistory, readHistoryPage, writeHistory } from './history-log.js';
import type { CommitOptions, SessionMeta, SessionStore } from './session-store.js';

/** A store on the journal. Each write is durable when it resolves; it holds nothing once its sessions are closed. */
export interface JournalStore extends Required<SessionStore> {
  /** Rewraps every session's data key with the first key of the list. */
  rotateKey(): Promise<KeyRotation>;
}

type Details = Pick<SessionMeta, 'title' | 'meta'>;

const pageRules = { offset: integer(0), limit: integer(0) };
const commitRules = { rewritten: boolean, reason: text, signal: abortSignal };

/** The methods are plain properties, so that an app can spread the store into a wrapper of its own. */
export function storeOn(journal: Journal): JournalStore {
  const writes = new Serial<string>();
  const deletable = new WeakSet<LogWriter>();

  const metaOfEntry = async ({ sessionId, header, location, updatedAtMs }: JournalEntry): Promise<SessionMeta> => {
    const whole = requireHeader('store', sessionId, header, location);
    return toMeta(whole, updatedAtMs, await journal.detailsOf(whole));
  };

  const getMeta = async (sessionId: string): Promise<SessionMeta | null> => {
    identifier(sessionId, 'sessionId');
    const entry = await journal.stat(sessionId);
    return entry?.exists ? metaOfEntry({ ...entry, sessionId }) : null;
  };

  /** A write to a session that is not there must not create the medium, nor even a directory. */
  const change = (sessionId: string, write: (log: LogWriter) => Promise<void>): Promise<void> =>
    writes.run(sessionId, async () => {
      if (!journal.held(sessionId) && !(await journal.stat(sessionId))) throw sessionNotFound();
      await journal.write(sessionId, (log) => (log.exists ? write(log) : Promise.reject(sessionNotFound())));
    });

  return {
    async create(options = {}) {
      checkOptions('create', options, { sessionId: identifier, title: text, meta: record });
      const { sessionId = randomUUID(), title, meta } = options;
      const details = frozenJson({ title, meta }, 'create.meta', { envelopeDepth: 1 }).value;
      return writes.run(sessionId, async () => {
        const existing = await getMeta(sessionId);
        if (existing) return existing;
        await journal.write(sessionId, async (log) => {
          forgetHistory(log);
          if (!log.exists) await log.create({ details });
        });
        return (await getMeta(sessionId)) ?? Promise.reject(sessionNotFound());
      });
    },

    async get(sessionId) {
      identifier(sessionId, 'sessionId');
      const found = await journal.read(sessionId, async (log) => ({
        meta: toMeta(log.header, log.updatedAtMs, log.details),
        messages: await readHistory(log),
      }));
      return found ?? null;
    },

    getMeta,

    async getHistoryPage(sessionId, options = {}) {
      identifier(sessionId, 'sessionId');
      checkOptions('getHistoryPage', options, pageRules);
      const { offset = 0, limit = Infinity } = options;
      return (await journal.read(sessionId, (log) => readHistoryPage(log, offset, limit))) ?? null;
    },

    async list(options = {}) {
      checkOptions('list', options, pageRules);
      const { offset = 0, limit = Infinity } = options;
      const entries = (await journal.list()).filter((entry) => entry.exists);
      entries.sort((a, b) => b.updatedAtMs - a.updatedAtMs || (a.sessionId < b.sessionId ? -1 : 1));
      const page: SessionMeta[] = [];
      for (const entry of entries.slice(offset, offset + limit)) {
        // One damaged header hides neither its session nor the others; `get` reports it.
        const updatedAt = new Date(entry.updatedAtMs).toISOString();
        page.push(
          entry.header ? await metaOfEntry(entry) : { sessionId: entry.sessionId, createdAt: updatedAt, updatedAt },
        );
      }
      return page;
    },

    async commit(sessionId, history, options: Partial<CommitOptions> = {}) {
      identifier(sessionId, 'sessionId');
      if (!Array.isArray(history)) throw invalidOption('commit.history', 'must be an array of messages');
      checkOptions('commit', options, commitRules);
      const snapshot = history.slice();
      await change(sessionId, (log) =>
        options.signal?.aborted ? Promise.reject(leaseLost()) : writeHistory(log, snapshot, options.rewritten ?? false),
      );
    },

    async update(sessionId, changes) {
      identifier(sessionId, 'sessionId');
      checkOptions('update', changes, { title: required(text) });
      const title = frozenJson(changes.title, 'update.title').value;
      await change(sessionId, async (log) => {
        await log.setDetails({ ...(log.details as Details), title });
        await log.touch();
      });
    },

    async delete(sessionId) {
      identifier(sessionId, 'sessionId');
      await writes.run(sessionId, async () => {
        const held = journal.held(sessionId);
        if (held && !deletable.has(held)) throw sessionBusy();
        if (!(await journal.medium.openToRead()).document && !(await journal.stat(sessionId))) return;
        await journal.write(sessionId, (log) => log.remove());
      });
    },

    async flush(options) {
      checkOptions('flush', options, { timeoutMs: duration, signal: abortSignal });
      return writes.idle || (await new Budget(options).wait(writes.settled())) === 'settled';
    },

    async lease(sessionId) {
      identifier(sessionId, 'sessionId');
      const log = await writes.run(sessionId, () => journal.lease(sessionId));
      return {
        release: () => log.release(),
        permitDelete: () => void deletable.add(log),
        tornBytes: await log.tornBytes(),
      };
    },

    rotateKey: () => rotateKey(journal),
  };
}

function toMeta(header: Header, updatedAtMs: number, details: unknown): SessionMeta {
  const { sessionId, createdAt } = header;
  const updatedAt = new Date(Math.max(Math.round(updatedAtMs), Date.parse(createdAt))).toISOString();
  return { sessionId, createdAt, updatedAt, ...(details as Details) };
}
