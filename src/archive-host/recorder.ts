import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import { pace } from '../lifecycle/pace.js';
import { WriteBehind } from '../lifecycle/write-behind.js';
import type { Usage } from '../model/client.js';
import { isPrompt, type Message } from '../model/messages.js';
import type { JoiningSession, TurnState } from '../session/host-link.js';
import { blobNameOf, takeOutArtifacts, type Artifact } from './artifacts.js';
import { LiveDigest } from './live-digest.js';
import { encodeRecord, type ArchiveRecord, type LiveMark, type StoredRecord } from './record.js';

/** A larger turn goes on in another record, and a longer queue in another append, so that memory stays flat. */
const RECORD_BYTES = 4 * 1024 * 1024;
/** About what a record takes beside its messages, so that a queue of tiny turns is written in pieces too. */
const RECORD_OVERHEAD_BYTES = 1024;

type Heading = Pick<ArchiveRecord, 'recordKind' | 'turnState' | 'messageCount' | 'usage'>;

interface Unwritten {
  readonly fields: Heading & Pick<ArchiveRecord, 'continues' | 'createdAt'>;
  readonly messages: readonly Message[];
  readonly sizeBytes: number;
  readonly live: LiveMark;
  /** Set for what is caught up with at open, which is no use of the session. */
  readonly usedAtMs: number | undefined;
}

/** By its last message, the history that a recorder has left, which a resume may be given again: see `RecentHistories`. */
const left = new WeakMap<Message, { readonly history: readonly Message[]; readonly live: LiveDigest }>();

/** Appends an open session's turns to its archive, in the background. */
export class Recorder {
  readonly writes: WriteBehind;
  readonly #log: LogWriter;
  readonly #unwritten: Unwritten[] = [];
  #live = new LiveDigest();
  /** It begins with the messages of `#live`. */
  #history: readonly Message[] = [];
  #last: Pick<ArchiveRecord, 'sequence' | 'recordDigest'> | undefined;
  #storedBlobs: Set<string> | undefined;

  private constructor(log: LogWriter, session: JoiningSession) {
    this.#log = log;
    this.writes = new WriteBehind(session.scope, {
      name: 'archive write',
      phase: 'host',
      write: () => this.#write(),
      onError: (cause) => session.report(cause),
    });
  }

  /** Checks the archive, and catches up with the history that the store has. */
  static async join(log: LogWriter, session: JoiningSession): Promise<Recorder> {
    let last: StoredRecord | undefined;
    if (log.found?.exists) {
      await log.read((reader) => reader.verify());
      last = (await log.lastRecord())?.value() as StoredRecord | undefined;
    }
    const { history, lastUsedAtMs } = session;
    const isUndone =
      last?.record.recordKind === 'rewind' &&
      history.length > last.live.total &&
      (await log.read((reader) => hasWhatWasRewound(reader, history, last.live.total)));
    if (last?.record.recordKind === 'turn' && history.length < last.live.total) {
      const message = `The history has ${history.length} messages, and had ${last.live.total} when its last turn was archived, as after a crash before that turn's receipt. It goes on from there; the archive keeps them all.`;
      session.warn('history_behind_archive', message);
    }
    const recorder = new Recorder(log, session);
    recorder.#catchUp(history, last, isUndone, lastUsedAtMs || Date.now());
    return recorder;
  }

  turnEnded(history: readonly Message[], turnState: TurnState, usage: Usage | undefined): void {
    this.#history = history;
    this.#add({ recordKind: 'turn', turnState, usage }, history.slice(this.#live.total));
  }

  rewound(history: readonly Message[]): void {
    this.#history = history;
    this.#live = new LiveDigest(history);
    this.#add({ recordKind: 'rewind', turnState: null, messageCount: history.length }, []);
  }

  rewritten(history: readonly Message[], usedAtMs?: number): void {
    this.#history = history;
    this.#live = new LiveDigest();
    this.#add({ recordKind: 'projection', turnState: null }, history, usedAtMs);
  }

  /** Nothing is added after this. */
  leave(): void {
    const history = this.#history.slice(0, this.#live.total);
    const last = history.at(-1);
    if (last) left.set(last, { history, live: this.#live });
  }

  #catchUp(history: readonly Message[], last: StoredRecord | undefined, isUndone: boolean, usedAtMs: number): void {
    this.#history = history;
    if (last) {
      const { sequence, recordDigest, recordKind, continues } = last.record;
      this.#last = { sequence, recordDigest };
      this.#live = digestOf(history.slice(0, last.live.total));
      const isHalfProjected = recordKind === 'projection' && continues;
      if (isUndone || isHalfProjected || this.#live.mark().digest !== last.live.digest)
        return this.rewritten(history, usedAtMs);
    }
    for (let end = this.#live.total + 1; end <= history.length; end += 1) {
      const next = history[end];
      if (next && !isPrompt(next)) continue;
      this.#add({ recordKind: 'turn', turnState: 'recovered' }, history.slice(this.#live.total, end), usedAtMs);
    }
  }

  #add(heading: Heading, messages: readonly Message[], usedAtMs?: number): void {
    const createdAt = new Date(usedAtMs ?? Date.now()).toISOString();
    let start = 0;
    do {
      let end = start;
      let sizeBytes = RECORD_OVERHEAD_BYTES;
      while (end < messages.length && sizeBytes < RECORD_BYTES) sizeBytes += this.#live.add(messages[end++] as Message);
      const continues = end < messages.length || undefined;
      const fields = { ...heading, continues, usage: continues ? undefined : heading.usage, createdAt };
      this.#unwritten.push({
        fields,
        messages: messages.slice(start, end),
        sizeBytes,
        live: this.#live.mark(),
        usedAtMs,
      });
      start = end;
    } while (start < messages.length);
    void this.writes.request();
  }

  async #write(): Promise<void> {
    for (let left = this.#unwritten.length; left > 0;) {
      const records: string[] = [];
      let last = this.#last;
      for (let sizeBytes = 0; records.length < left && sizeBytes < RECORD_BYTES;) {
        const unwritten = this.#unwritten[records.length] as Unwritten;
        const { messages, artifacts } = takeOutArtifacts(unwritten.messages);
        // Before the record that names them.
        if (artifacts.length > 0) await this.#store(artifacts);
        const attachments = artifacts.map(({ sha256, mime, sizeBytes: size }) => ({ sha256, mime, sizeBytes: size }));
        const { fields, live } = unwritten;
        const sequence = String(Number(last?.sequence ?? 0) + 1);
        const predecessorDigest = last?.recordDigest ?? null;
        const { json, recordDigest } = encodeRecord(
          { sequence, ...fields, messages, attachments, predecessorDigest },
          live,
        );
        records.push(json);
        last = { sequence, recordDigest };
        sizeBytes += unwritten.sizeBytes;
        if (records.length < left) await pace();
      }
      await this.#log.append(records, this.#unwritten[records.length - 1]?.usedAtMs);
      this.#last = last;
      this.#unwritten.splice(0, records.length);
      left -= records.length;
    }
  }

  async #store(artifacts: readonly Artifact[]): Promise<void> {
    const stored = (this.#storedBlobs ??= new Set((await this.#log.listBlobs()).map(({ name }) => name)));
    for (const { sha256, bytes } of artifacts) {
      const name = blobNameOf(this.#log, sha256);
      if (!stored.has(name)) await this.#log.writeBlob(name, bytes, { durable: true });
      stored.add(name);
    }
  }
}

/** It takes over a digest that was left for these very messages. */
function digestOf(history: readonly Message[]): LiveDigest {
  const last = history.at(-1) as Message;
  const known = left.get(last);
  left.delete(last);
  const isSame = known?.history.length === history.length && known.history.every((one, at) => one === history[at]);
  return isSame ? known.live : new LiveDigest(history);
}

/**
 * Whether the store's history still has messages that the archive's last rewind dropped, as after a crash between the
 * two writes. They have been recorded once, and must not be taken for new turns.
 */
async function hasWhatWasRewound(log: LogReader, history: readonly Message[], kept: number): Promise<boolean> {
  const live = new LiveDigest(history.slice(0, kept));
  const digests = new Set<string>();
  for (const message of history.slice(kept)) {
    live.add(message);
    digests.add(live.mark().digest);
  }
  for await (const batch of log.backwards(Infinity)) {
    for (const stored of batch) {
      const { record, live: mark } = stored.value() as StoredRecord;
      if (digests.has(mark.digest)) return true;
      if (record.recordKind !== 'rewind' && mark.total <= kept) return false;
    }
  }
  return false;
}
