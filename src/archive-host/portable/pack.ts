import { createHash } from 'node:crypto';
import { pipeline } from 'node:stream/promises';
import type { Pack } from 'tar-stream';
import { lazyImport } from '../../input/lazy-import.js';
import { FILE_MODE } from '../../journal/files/disk.js';
import { CHECKSUMS } from './format.js';
import { Spool } from './spool.js';

/** Headers and small files are joined, so that the consumer makes few writes. */
const CHUNK_BYTES = 256 * 1024;

export const loadTar: () => Promise<typeof import('tar-stream')> = lazyImport(() => import('tar-stream'), 'tar-stream');

export interface TarFile {
  readonly name: string;
  readonly size: number;
  /** Each is copied before the next, or the next file, is asked for. */
  readonly chunks: Iterable<Buffer>;
}

/** A tar of `files`, and last of their checksums. When it ends, for whatever reason, so has `files`. */
export async function* packTar(files: AsyncIterable<TarFile>, mtime: Date): AsyncGenerator<Buffer> {
  const pack = (await loadTar()).pack({ highWaterMark: CHUNK_BYTES });
  const filled = fill(pack, files, mtime).catch((error: Error) => pack.destroy(error));
  try {
    const chunks: Buffer[] = [];
    let sizeBytes = 0;
    for await (const chunk of pack as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      sizeBytes += chunk.length;
      if (sizeBytes < CHUNK_BYTES) continue;
      yield Buffer.concat(chunks.splice(0));
      sizeBytes = 0;
    }
    if (sizeBytes > 0) yield Buffer.concat(chunks);
  } finally {
    pack.destroy();
    await filled;
  }
}

export function jsonFile(name: string, value: object): TarFile {
  const bytes = Buffer.from(`${JSON.stringify(value, undefined, 2)}\n`);
  return { name, size: bytes.length, chunks: [bytes] };
}

async function fill(pack: Pack, files: AsyncIterable<TarFile>, mtime: Date): Promise<void> {
  const checksums = new Spool();
  try {
    for await (const file of files) await checksums.write(`${await add(pack, file, mtime)}  ${file.name}\n`);
    await add(pack, { name: CHECKSUMS, size: checksums.sizeBytes, chunks: checksums.chunks() }, mtime);
    pack.finalize();
  } finally {
    await checksums.clear();
  }
}

/** Gives the file's SHA-256. */
async function add(pack: Pack, { name, size, chunks }: TarFile, mtime: Date): Promise<string> {
  const hash = createHash('sha256');
  const header = { name, size, mode: FILE_MODE, mtime };
  function* hashed(): Generator<Buffer> {
    for (const chunk of chunks) {
      hash.update(chunk);
      yield Buffer.from(chunk);
    }
  }
  if (size > CHUNK_BYTES) {
    await pipeline(hashed(), pack.entry(header) as unknown as NodeJS.WritableStream);
  } else {
    await new Promise<void>((resolve, reject) => {
      const [first = Buffer.alloc(0), ...rest] = hashed();
      const bytes = rest.length > 0 ? Buffer.concat([first, ...rest]) : first;
      pack.entry(header, bytes, (error) => (error ? reject(error) : resolve())).on('error', reject);
    });
  }
  return hash.digest('hex');
}
