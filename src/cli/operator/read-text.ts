import { createReadStream } from 'node:fs';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { Writable } from 'node:stream';
import { codeOf, commandError, usageError } from '../exit.js';

/** Far more than the library takes, so that a wrong file is not read to its end. */
const MOST_BYTES = 2 ** 20;

/** A text that must stay out of the shell's history, from a file or `-`. The path stays out of messages: it may be the text. */
export async function readText(file: string): Promise<string> {
  if (file === '-' && process.stdin.isTTY) return askUnseen();
  const source = file === '-' ? process.stdin : createReadStream(file);
  const bytes = await buffer(limited(source)).catch((error: unknown) => {
    if (codeOf(error) === 'invalid_options') throw error;
    throw usageError(`The file with the text cannot be read (${codeOf(error)}). Give a path, not the text itself.`);
  });
  try {
    // `echo` and editors end it with a line break, which the stored text need not have.
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes).trim();
  } catch {
    throw usageError('The text is not UTF-8. Save it as that.');
  }
}

async function* limited(source: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let sizeBytes = 0;
  for await (const chunk of source) {
    if ((sizeBytes += chunk.length) > MOST_BYTES) throw usageError('The text is longer than 1 MiB. Check the file.');
    yield chunk;
  }
}

async function askUnseen(): Promise<string> {
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const lines = createInterface({ input: process.stdin, output: nowhere, terminal: true });
  process.stderr.write('The text (it is not shown): ');
  const { done, value } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  process.stderr.write('\n');
  if (done) throw commandError('cancelled', 'No text was given.');
  return value.trim();
}
