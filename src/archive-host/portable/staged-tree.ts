import { hasCode, TansrSdkError } from '../../errors.js';
import { pace } from '../../lifecycle/pace.js';
import { CHECKSUMS, invalidEntry, quoted } from './format.js';
import type { Spool } from './spool.js';
import type { StagedFile } from './unpack.js';

/** Room for the largest message with every character escaped. */
const LONGEST_JSON_BYTES = 256 * 1024 * 1024;
/** A batch is checked, or stored, without a pause. */
const BATCH_BYTES = 128 * 1024;
const NEWLINE = 0x0a;

export interface StagedLine {
  /** From 1. */
  readonly number: number;
  readonly text: string;
}

/** The files of an export that has been read to its end, by their paths from its root. */
export class StagedTree {
  readonly spool: Spool;
  readonly #files: ReadonlyMap<string, StagedFile>;
  readonly #signal: AbortSignal;
  /** A person may have packed the directory itself, rather than what is in it. */
  readonly #root: string;

  constructor(files: ReadonlyMap<string, StagedFile>, spool: Spool, signal: AbortSignal) {
    this.#files = files;
    this.spool = spool;
    this.#signal = signal;
    const checksums = files.has(CHECKSUMS)
      ? undefined
      : [...files.keys()].find((path) => path.endsWith(`/${CHECKSUMS}`));
    this.#root = checksums?.slice(0, -CHECKSUMS.length) ?? '';
  }

  /** Throws unless the files are exactly those that `SHA256SUMS` lists, with those contents. */
  async verifyChecksums(): Promise<void> {
    const unlisted = new Set(this.#files.keys());
    unlisted.delete(this.#root + CHECKSUMS);
    for await (const lines of this.lines(CHECKSUMS)) {
      for (const { text, number } of lines) {
        const [, sha256, path] = /^([\da-f]{64}) [ *](?:\.\/)?(.+)$/.exec(text) ?? [];
        if (path === undefined) throw invalidEntry(CHECKSUMS, `has no checksum on line ${number}`);
        if (this.file(path).sha256 !== sha256) throw invalidEntry(path, `does not match ${CHECKSUMS}`);
        unlisted.delete(this.#root + path);
        await pace();
      }
    }
    for (const path of unlisted) throw invalidEntry(path, `is not listed in ${CHECKSUMS}`);
  }

  file(path: string): StagedFile {
    const file = this.#files.get(this.#root + path);
    if (!file) throw invalidEntry(path, 'is missing');
    return file;
  }

  /** The file's JSON, once `check` has passed it. */
  json<T>(path: string, check: (value: unknown) => T): T {
    const file = this.file(path);
    if (file.end - file.start > LONGEST_JSON_BYTES) throw tooLong(path);
    return parseChecked(this.spool.read(file).toString(), check, path, '');
  }

  /** In batches of bounded size. */
  async *lines(path: string): AsyncGenerator<StagedLine[]> {
    const file = this.file(path);
    const batch: StagedLine[] = [];
    const parts: Buffer[] = [];
    let number = 0;
    let start = file.start;
    let batchStart = start;
    let position = start;
    for (const chunk of this.spool.chunks(file)) {
      let from = 0;
      for (let to = chunk.indexOf(NEWLINE); to >= 0; to = chunk.indexOf(NEWLINE, from)) {
        const text = Buffer.concat([...parts.splice(0), chunk.subarray(from, to)]).toString();
        batch.push({ number: (number += 1), text });
        from = to + 1;
        start = position + from;
        if (start - batchStart < BATCH_BYTES) continue;
        batchStart = start;
        yield batch.splice(0);
        await this.pause();
      }
      parts.push(chunk.subarray(from));
      position += chunk.length;
      if (position - start > LONGEST_JSON_BYTES) throw tooLong(path);
    }
    if (start < file.end) throw invalidEntry(path, 'ends in the middle of a line');
    if (batch.length > 0) yield batch;
    await this.pause();
  }

  /** Lets the app run, and throws once the host is disposed. */
  async pause(): Promise<void> {
    await pace();
    this.#signal.throwIfAborted();
  }
}

/** `check` speaks as the option rules do; its complaint becomes an `archive_invalid` that names the file. */
export function parseChecked<T>(text: string, check: (value: unknown) => T, path: string, place: string): T {
  let value: unknown;
  try {
    value = JSON.parse(text);
  } catch {
    // No cause: the parser's message quotes the conversation.
    throw invalidEntry(path, `is not JSON${place}`);
  }
  try {
    return check(value);
  } catch (error) {
    if (!hasCode(error, 'invalid_options', 'limit_exceeded')) throw error;
    throw invalidEntry(path, `is wrong${place}: ${quoted(error.message).slice(1, -1).replace(/\.$/, '')}`);
  }
}

function tooLong(path: string): TansrSdkError {
  const message = `${quoted(path)} holds a JSON value of over 256 MiB, which no export does. Nothing was imported.`;
  return new TansrSdkError('limit_exceeded', message);
}
