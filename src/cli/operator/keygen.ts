import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';
import { print, type OutputOptions } from '../output.js';
import { writeNew } from './write-whole.js';

export interface KeygenOptions extends OutputOptions {
  readonly output?: string;
}

const KEY_BYTES = 32;

export async function keygen(options: KeygenOptions): Promise<void> {
  const key = randomBytes(KEY_BYTES).toString('base64');
  if (options.output === undefined || options.output === '-') return print(options, { key }, () => [key]);

  const file = resolve(options.output);
  // Never over another key, which may be all that opens the data.
  await writeNew(file, `${key}\n`);
  print(options, { file }, () => [`Wrote a new key to ${file}. Back it up: what it seals is lost without it.`]);
}
