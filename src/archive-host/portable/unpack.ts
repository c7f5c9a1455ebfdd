import { createHash } from 'node:crypto';
import { pipeline as connect } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import type { Header } from 'tar-stream';
import { systemCodeOf, TansrSdkError } from '../../errors.js';
import { invalidOption } from '../../input/options.js';
import { pace } from '../../lifecycle/pace.js';
import { invalidArchive, invalidEntry, quoted, SESSION_FILES } from './format.js';
import { loadTar } from './pack.js';
import type { Progress } from './progress.js';
import type { Span, Spool } from './spool.js';

export interface ImportLimits {
  /** The most that the tar may hold, unpacked. Default 16 GiB. */
  readonly maxBytes?: number;
  /** The most entries, directories included. Default 250,000. */
  readonly maxEntries?: number;
}

/** Where a file of the tar lies in the spool. */
export interface StagedFile extends Span {
  readonly sha256: string;
}

const DEFAULT_MAX_BYTES = 16 * 2 ** 30;
const BLOCK_BYTES = 512;
const LONGEST_NAME = 512;
/** The most that is handled without a chance to pause, however large the source's chunks are. */
const SLICE_BYTES = 64 * 1024;
/** What a desktop adds to a directory that it has shown or packed. */
const DESKTOP_LITTER = /(?:^|\/)(?:\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$/;

/** The source's bytes, with gzip undone, and whether they start as a tar does. */
export async function openSource(
  source: AsyncIterable<unknown>,
  { maxBytes = DEFAULT_MAX_BYTES }: ImportLimits,
  progress: Progress,
): Promise<{ isTar: boolean; chunks: AsyncIterable<Buffer> }> {
  async function* counted(): AsyncGenerator<Buffer> {
    const { head, chunks } = await peek(slicesOf(source));
    const isGzip = head.toString('hex', 0, 2) === '1f8b';
    let sizeBytes = 0;
    // A failure destroys the last stream, whose reader hears of it.
    const plain = isGzip ? connect(chunks, createGunzip({ chunkSize: 256 * 1024 }), () => {}) : chunks;
    for await (const chunk of plain as AsyncIterable<Buffer>) {
      if ((sizeBytes += chunk.length) > maxBytes) throw overLimit(`${maxBytes} bytes`, 'maxBytes');
      await progress.addBytes(chunk.length);
      yield chunk;
    }
  }
  const { head, chunks } = await peek(counted()).catch((error: unknown) =>
    Promise.reject(unreadable(error, 'at its start')),
  );
  // The word alone may be in a transcript ("mustard"), but no JSON holds a NUL.
  return { isTar: head.toString('latin1', 257, 262) === 'ustar' && head.subarray(0, BLOCK_BYTES).includes(0), chunks };
}

/** Reads a whole tar into the spool, and gives its files by their paths. No path reaches the file system. */
export async function unpack(
  chunks: AsyncIterable<Buffer>,
  spool: Spool,
  { maxBytes = DEFAULT_MAX_BYTES, maxEntries = 250_000 }: ImportLimits,
  signal: AbortSignal,
): Promise<Map<string, StagedFile>> {
  // The first load is a long step in itself.
  await pace();
  const extract = (await loadTar()).extract();
  await pace();
  signal.throwIfAborted();
  const files = new Map<string, StagedFile>();
  let sizeBytes = 0;
  let entries = 0;
  let last: { name: string; end: number } | undefined;
  const place = (): string => (last ? `in or after ${quoted(last.name)}` : 'at its start');

  async function* counted(): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      sizeBytes += chunk.length;
      yield chunk;
    }
  }

  const abort = (): void => extract.destroy(signal.reason as Error);
  signal.addEventListener('abort', abort);
  const entriesOfTar = extract[Symbol.asyncIterator]();
  // Not awaited, since the source may hang. Its failure destroys `extract`, and so ends the loop below.
  pipeline(counted(), extract as unknown as NodeJS.WritableStream).catch(() => {});
  try {
    for await (const entry of { [Symbol.asyncIterator]: () => entriesOfTar }) {
      const { header } = entry;
      const size = header.type === 'directory' ? 0 : header.size;
      last = { name: header.name, end: entry.offset + BLOCK_BYTES + Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES };
      if ((entries += 1) > maxEntries) throw overLimit(`${maxEntries} entries`, 'maxEntries');
      if (last.end > maxBytes) throw overLimit(`${maxBytes} bytes`, 'maxBytes');
      const path = pathOf(header);
      if (header.type === 'directory') continue;
      if (files.has(path)) throw invalidEntry(header.name, 'is there twice');
      // A transcript is for people: only its checksum is ever wanted.
      const isKept = !path.endsWith(`/${SESSION_FILES.transcript}`);
      const file = await stage(entry as AsyncIterable<Buffer>, spool, isKept);
      if (!DESKTOP_LITTER.test(path)) files.set(path, file);
    }
  } catch (error) {
    throw unreadable(error, place());
  } finally {
    signal.removeEventListener('abort', abort);
    extract.destroy();
  }
  // tar-stream does not miss the two empty blocks that end a tar.
  if (sizeBytes < (last?.end ?? 0) + 2 * BLOCK_BYTES) throw invalidArchive(`it is cut ${place()}`);
  return files;
}

/** The path within the tree, without `.` steps. */
function pathOf({ name, type }: Header): string {
  if (name.length > LONGEST_NAME) throw invalidEntry(name, 'has too long a name');
  const steps = name.split('/').filter((step) => step !== '' && step !== '.');
  if (/^\/|^[a-z]:|\\/i.test(name) || steps.includes('..')) throw invalidEntry(name, 'leaves the tree');
  if (type !== 'file' && type !== 'directory') throw invalidEntry(name, 'is a link or a special file');
  return steps.join('/');
}

async function stage(content: AsyncIterable<Buffer>, spool: Spool, isKept: boolean): Promise<StagedFile> {
  const hash = createHash('sha256');
  const start = spool.sizeBytes;
  for await (const chunk of content) {
    hash.update(chunk);
    if (isKept) await spool.write(chunk);
  }
  return { start, end: spool.sizeBytes, sha256: hash.digest('hex') };
}

/** Copies, since a source may fill the same buffer again. */
async function* slicesOf(source: AsyncIterable<unknown>): AsyncGenerator<Buffer> {
  for await (const chunk of source) {
    if (!ArrayBuffer.isView(chunk)) throw invalidOption('The source', 'must give bytes. Set no encoding on it');
    const bytes = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength);
    for (let start = 0; start < bytes.length; start += SLICE_BYTES) {
      yield Buffer.from(bytes.subarray(start, start + SLICE_BYTES));
      await pace();
    }
  }
}

/** The first block or more, and all the chunks again. */
async function peek(rest: AsyncGenerator<Buffer>): Promise<{ head: Buffer; chunks: AsyncGenerator<Buffer> }> {
  let head = Buffer.alloc(0);
  while (head.length < BLOCK_BYTES) {
    const next = await rest.next();
    if (next.done) break;
    head = Buffer.concat([head, next.value]);
  }
  async function* whole(): AsyncGenerator<Buffer> {
    try {
      yield head;
      yield* rest;
    } finally {
      rest.return(undefined).catch(() => {});
    }
  }
  return { head, chunks: whole() };
}

export function unreadable(error: unknown, place: string): TansrSdkError {
  if (error instanceof TansrSdkError) return error;
  const code = systemCodeOf(error);
  return invalidArchive(`it is cut, unreadable or not a tar, ${place}${code ? ` (${code})` : ''}`, error);
}

function overLimit(limit: string, option: keyof ImportLimits): TansrSdkError {
  const message = `The export holds more than ${limit}. Nothing was imported. Export it in parts, or raise ${option}.`;
  return new TansrSdkError('limit_exceeded', message);
}
