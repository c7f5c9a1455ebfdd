import { createHash } from 'node:crypto';
import { FILE_MODE } from '../../journal/files/disk.js';
import { CHECKSUMS } from './format.js';
import { Spool } from './spool.js';

export const BLOCK_BYTES: number = 512;
/** Headers and small files are joined, so that the consumer makes few writes. */
const CHUNK_BYTES = 256 * 1024;
const ZEROS = Buffer.alloc(2 * BLOCK_BYTES);

/** Where a ustar header has its fields. */
const AT = { name: 0, mode: 100, size: 124, checksum: 148, magic: 257, device: 329, prefix: 345 };
const NAME_BYTES = 100;
const LARGEST_OCTAL_SIZE = 8 ** 11 - 1;

export interface TarFile {
  /** ASCII. ustar has room for 155 characters, then a slash and 100 more. */
  readonly name: string;
  readonly size: number;
  /** Each is copied before the next, or the next file, is asked for. */
  readonly chunks: Iterable<Buffer>;
}

/** A tar of `files`, and last of their checksums. When it ends, for whatever reason, so has `files`. */
export async function* packTar(files: AsyncIterable<TarFile>, mtime: Date): AsyncGenerator<Buffer> {
  const checksums = new Spool();
  let chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  let filled = 0;

  /** Gives the chunks that `parts` fill. */
  function* joined(parts: Iterable<Buffer>): Generator<Buffer> {
    for (const part of parts) {
      for (let position = 0; position < part.length;) {
        const copied = part.copy(chunk, filled, position);
        position += copied;
        if ((filled += copied) < CHUNK_BYTES) continue;
        yield chunk;
        chunk = Buffer.allocUnsafe(CHUNK_BYTES);
        filled = 0;
      }
    }
  }

  try {
    for await (const file of files) {
      const hash = createHash('sha256');
      const chunks = Iterator.from(file.chunks).map((bytes) => (hash.update(bytes), bytes));
      for (const full of joined(entryOf({ ...file, chunks }, mtime))) yield full;
      await checksums.write(`${hash.digest('hex')}  ${file.name}\n`);
    }
    yield* joined(entryOf({ name: CHECKSUMS, size: checksums.sizeBytes, chunks: checksums.chunks() }, mtime));
    yield* joined([ZEROS]);
    if (filled > 0) yield chunk.fill(0, filled).subarray(0, filled);
  } finally {
    await checksums.clear();
  }
}

export function jsonFile(name: string, value: object): TarFile {
  const bytes = Buffer.from(`${JSON.stringify(value, undefined, 2)}\n`);
  return { name, size: bytes.length, chunks: [bytes] };
}

function* entryOf(file: TarFile, mtime: Date): Generator<Buffer> {
  yield headerOf(file, mtime);
  let size = 0;
  for (const bytes of file.chunks) {
    size += bytes.length;
    yield bytes;
  }
  if (size !== file.size) throw new Error('A file does not have the size that its header gives');
  yield ZEROS.subarray(0, (BLOCK_BYTES - (size % BLOCK_BYTES)) % BLOCK_BYTES);
}

function headerOf({ name, size }: TarFile, mtime: Date): Buffer {
  const header = Buffer.allocUnsafe(BLOCK_BYTES).fill(0);
  const slash = name.length > NAME_BYTES ? name.indexOf('/', name.length - NAME_BYTES - 1) : -1;
  header.write(name.slice(slash + 1), AT.name, NAME_BYTES);
  if (slash > 0) header.write(name.slice(0, slash), AT.prefix);
  const [zero, seconds] = [octal(0, 6), Math.floor(mtime.getTime() / 1000)];
  const sizeAndTime = `${octal(Math.min(size, LARGEST_OCTAL_SIZE), 11)}${octal(seconds, 11)}`;
  // The mode, user, group, size and time; blanks for the checksum; and the type of a plain file.
  header.write(`${octal(FILE_MODE, 6)}\0${zero}\0${zero}\0${sizeAndTime}        0`, AT.mode);
  // From 8 GiB on, the size is in binary, after a mark.
  if (size > LARGEST_OCTAL_SIZE) header.write(`80${size.toString(16).padStart(22, '0')}`, AT.size, 'hex');
  header.write('ustar\x0000', AT.magic);
  header.write(`${zero}\0${zero}`, AT.device);
  let sum = 0;
  for (let index = 0; index < BLOCK_BYTES; index += 1) sum += header[index] as number;
  header.write(`${octal(sum, 6)}\0`, AT.checksum);
  return header;
}

function octal(value: number, digits: number): string {
  return `${value.toString(8).padStart(digits, '0')} `;
}
