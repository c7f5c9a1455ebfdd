import type { LogWriter } from '../journal/log-writer.js';
import type { SealingKey } from '../keys/sealing-key.js';
import { WriteBehind } from '../lifecycle/write-behind.js';
import type { PromptCache } from '../model/client.js';
import type { Answer } from '../session/answer.js';
import type { JoiningSession } from '../session/host-link.js';
import { applySizes, emptyState, readState, toRecords } from './relationship-log.js';
import type { EndedRequest, RelationshipRecord, RelationshipState } from './relationship-log.js';

/** The log is compacted at this many records, and later where many entries make a compaction costly. */
const COMPACT_AT_RECORDS = 112;

/** Derived from the data key: stable across restarts, and new after a delete. */
export function relationshipIdOf(dataKey: SealingKey | undefined): string {
  return (dataKey as SealingKey).nameOf('relationship');
}

/** The prompt cache key of the session whose cache has this data key, unless that session is itself a fork. */
export function promptCacheKeyOf(dataKey: SealingKey | undefined): string {
  return (dataKey as SealingKey).nameOf('prompt cache');
}

/** What an open session must not lose of its cache: its requests, and which entries a borrowed Keyv may hold. */
export class Relationship {
  readonly writes: WriteBehind;
  readonly promptCache: PromptCache;
  readonly entrySizes: Map<string, number>;
  /** The requests that have left and not ended. */
  readonly underWay: Set<string> = new Set();
  readonly #log: LogWriter;
  readonly #unwritten: RelationshipRecord[] = [];
  #recordCount: number;

  private constructor(log: LogWriter, session: JoiningSession, state: RelationshipState) {
    const { rejectedBy } = state;
    this.#log = log;
    this.#recordCount = state.recordCount;
    this.entrySizes = state.entrySizes;
    this.writes = new WriteBehind(session.scope, {
      name: 'cache write',
      phase: 'host',
      write: () => this.#write(),
      onError: (cause) => session.report(cause),
    });
    this.promptCache = {
      key: session.promptCacheKey ?? promptCacheKeyOf(log.dataKey),
      isRejectedBy: (endpoint) => rejectedBy.has(endpoint),
      rememberRejection: (endpoint) => {
        if (!rejectedBy.has(endpoint)) void this.#add({ t: 'rejected', endpoint });
        rejectedBy.add(endpoint);
      },
    };
  }

  static async join(log: LogWriter, session: JoiningSession): Promise<Relationship> {
    return new Relationship(log, session, log.found?.exists ? await log.read(readState) : emptyState());
  }

  async requestLeaving(id: string): Promise<void> {
    this.underWay.add(id);
    const failure = await this.#add({ t: 'leaving', id });
    if (failure) throw failure.cause;
  }

  requestEnded(id: string, answer: Answer): void {
    this.underWay.delete(id);
    void this.#add(toEnded(id, answer));
  }

  /** Durable before the entry is written, so that a delete finds every entry without a scan. */
  async entryComing(name: string, sizeBytes: number): Promise<void> {
    const isKnown = this.entrySizes.get(name) === sizeBytes;
    if (!isKnown) this.#setSize(name, sizeBytes);
    await this.writes.flush();
  }

  entryGone(name: string): void {
    if (this.entrySizes.has(name)) this.#setSize(name, null);
  }

  #setSize(name: string, sizeBytes: number | null): void {
    const sizes = [[name, sizeBytes]] as const;
    applySizes(this.entrySizes, sizes);
    void this.#add({ t: 'entries', sizes });
  }

  #add(record: RelationshipRecord): ReturnType<WriteBehind['request']> {
    this.#unwritten.push(record);
    return this.writes.request();
  }

  async #write(): Promise<void> {
    const records = this.#unwritten.slice();
    if (records.length > 0) await this.#log.append(records.map((record) => JSON.stringify(record)));
    this.#unwritten.splice(0, records.length);
    this.#recordCount += records.length;
    // Between requests where there is a choice, since a request waits for this write.
    const limit = (COMPACT_AT_RECORDS + this.entrySizes.size) * (records.at(-1)?.t === 'leaving' ? 1.5 : 1);
    if (this.#recordCount < limit) return;
    const compacted = toRecords(await this.#log.read(readState));
    await this.#log.replace(compacted.map((record) => [JSON.stringify(record)]));
    this.#recordCount = compacted.length;
  }
}

function toEnded(id: string, { message, stopReason, usage, error }: Answer): EndedRequest {
  if (error || stopReason === undefined) return { t: 'ended', id, state: error ? 'failed' : 'aborted' };
  return { t: 'ended', id, state: 'completed', result: { message: message ?? null, stopReason, usage } };
}
