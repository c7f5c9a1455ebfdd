import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { TansrSdkError, toSdkError } from '../../errors.js';
import { withData } from '../data.js';
import { usageError } from '../exit.js';
import { importTranscripts, type Imported } from '../import-transcripts.js';
import { accessOn, operatorOn, type OperatorOptions } from '../operator.js';
import { count, print, table, withProgress } from '../output.js';
import { readTranscripts } from '../read-transcripts.js';

/** Transcripts are held in memory, because all are checked before any is stored. */
const TRANSCRIPT_LIMIT_BYTES = 256 * 2 ** 20;
const TAR_BLOCK_BYTES = 512;

export async function importSessions(file: string, options: OperatorOptions): Promise<void> {
  const chunks = readChunks(file);
  const head = await readUpTo(chunks, TAR_BLOCK_BYTES);
  // The word alone may be in a transcript ("mustard"), but no JSON holds a NUL.
  const isTar = head.toString('latin1', 257, 262) === 'ustar' && head.subarray(0, TAR_BLOCK_BYTES).includes(0);
  const isArchive = isTar || head.toString('hex', 0, 2) === '1f8b';
  await (isArchive ? importArchive(head, chunks, options) : importText(head, chunks, options));
}

function importArchive(head: Buffer, rest: AsyncIterable<Buffer>, options: OperatorOptions): Promise<void> {
  async function* whole(): AsyncGenerator<Buffer> {
    yield head;
    yield* rest;
  }
  return withData(options, { create: true }, async (data) => {
    const { archiveHost } = data;
    if (!archiveHost) {
      const nextStep = options.dir ? `To make one, add --archive-dir ${join(options.dir, 'archive')}` : 'Name one';
      throw usageError(`An export goes into an archive, and there is none here. ${nextStep}.`);
    }
    const operator = operatorOn(data, options);
    const request = { ...operator, all: operator.all && operator.endUserId === undefined };
    const source = Readable.from(whole(), { objectMode: false });
    report(
      options,
      await withProgress('Importing', (onProgress) => archiveHost.importArchive({ ...request, source, onProgress })),
    );
  });
}

async function importText(head: Buffer, rest: AsyncIterator<Buffer>, options: OperatorOptions): Promise<void> {
  const bytes = Buffer.concat([head, await readUpTo(rest, TRANSCRIPT_LIMIT_BYTES)]);
  if (bytes.length > TRANSCRIPT_LIMIT_BYTES) {
    throw new TansrSdkError(
      'limit_exceeded',
      'A file of transcripts may hold 256 MiB. Split it, and import each part.',
    );
  }
  const transcripts = readTranscripts(bytes);
  await withData(options, { create: true }, async (data) => {
    const operator = operatorOn(data, options);
    const scope = accessOn(data, options).defaultOwner.applicationScopeId;
    const run = withProgress('Importing', (onProgress) =>
      importTranscripts(data, transcripts, { operator, scope, onProgress }),
    );
    report(options, await run);
  });
}

function report(options: OperatorOptions, { imported, unchanged }: Imported): void {
  print(options, { imported, unchanged }, () => [
    ...table([...imported.map((id) => [id, 'imported']), ...unchanged.map((id) => [id, 'unchanged'])]),
    `Imported ${count(imported.length, 'session')}; ${unchanged.length} unchanged.`,
  ]);
}

async function* readChunks(file: string): AsyncGenerator<Buffer> {
  try {
    yield* file === '-' ? process.stdin : createReadStream(file);
  } catch (error) {
    throw toSdkError(error, 'storage_failed', `${file} could not be read`, 'Check the path.');
  }
}

/** At least `sizeBytes`, unless the input ends first. The rest stays unread. */
async function readUpTo(chunks: AsyncIterator<Buffer>, sizeBytes: number): Promise<Buffer> {
  const read: Buffer[] = [];
  for (let readBytes = 0; readBytes < sizeBytes;) {
    const { done, value } = await chunks.next();
    if (done) break;
    read.push(value);
    readBytes += value.length;
  }
  return Buffer.concat(read);
}
