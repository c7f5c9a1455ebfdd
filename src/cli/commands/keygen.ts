import { randomBytes } from 'node:crypto';
import { dirname, resolve } from 'node:path';
import { systemCodeOf, toSdkError } from '../../errors.js';
import { syncDirectory, syncFile, withFile, writeAt } from '../../journal/files/disk.js';
import { KEY_BYTES } from '../../keys/key-source.js';
import { print, type OutputOptions } from '../output.js';

export interface KeygenOptions extends OutputOptions {
  readonly output?: string;
}

export async function keygen(options: KeygenOptions): Promise<void> {
  const key = randomBytes(KEY_BYTES).toString('base64');
  if (options.output === undefined || options.output === '-') return print(options, { key }, () => [key]);

  const file = resolve(options.output);
  try {
    // Never over another key, which may be all that opens the data.
    await withFile(file, 'wx', (fd) => {
      writeAt(fd, 0, Buffer.from(`${key}\n`));
      return syncFile(fd);
    });
    await syncDirectory(dirname(file));
  } catch (error) {
    const nextStep = systemCodeOf(error) === 'EEXIST' ? 'It exists, and was left alone.' : 'Check the path.';
    throw toSdkError(error, 'storage_failed', `${file} could not be created`, nextStep);
  }
  print(options, { file }, () => [`Wrote a new key to ${file}. Back it up: what it seals is lost without it.`]);
}
