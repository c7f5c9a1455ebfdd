import { createReadStream } from 'node:fs';
import { basename } from 'node:path';
import { text } from 'node:stream/consumers';
import type { KeyBytes } from '../index.js';
import { codeOf, usageError } from './exit.js';

/** Far more than any key file holds, so that a wrong path is not read to its end. */
const KEY_FILE_BYTES = 4096;

/** The keys from the files, else the one in `TANSR_KEY`, else none. */
export async function givenKeys(files: readonly string[] | undefined, option: string): Promise<KeyBytes[]> {
  if (files) return Promise.all(files.map((file) => readKeyFile(option, file)));
  const value = process.env.TANSR_KEY;
  // An empty one is a secret that failed to load, and must not mean "use another key".
  return value === undefined ? [] : [{ id: 'TANSR_KEY', bytes: parseKey(value, 'TANSR_KEY') }];
}

/** The path stays out of messages: someone will pass the key itself. */
export async function readKeyFile(option: string, file: string): Promise<KeyBytes> {
  const content = await text(createReadStream(file, { end: KEY_FILE_BYTES })).catch((error: unknown) => {
    throw usageError(`The file of ${option} cannot be read (${codeOf(error)}). Give a path, not the key itself.`);
  });
  return { id: basename(file), bytes: parseKey(content, `The file of ${option}`) };
}

function parseKey(content: string, source: string): Buffer {
  // Tools wrap long lines: `xxd -p` does at 60 digits.
  const digits = content.replace(/\s/g, '');
  if (/^[\da-f]{64}$/i.test(digits)) return Buffer.from(digits, 'hex');
  if (/^[\w+/-]{43}=?$/.test(digits)) return Buffer.from(digits, 'base64');
  throw usageError(
    `${source} must hold just a key, as UTF-8 text: 32 bytes as base64 (44 characters) or hex (64). ` +
      '`tansr-hosts keygen` makes one.',
  );
}
