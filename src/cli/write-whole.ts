import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { toSdkError } from '../errors.js';
import { discard, statIfPresent, syncDirectory, syncFile, withFile } from '../journal/files/disk.js';
import { usageError } from './exit.js';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
const append = promisify(fs.writeFile);

/** Afterwards `file` is complete, durable and private, or else as it was before. */
export async function writeWhole(file: string, open: () => Promise<AsyncIterable<Uint8Array | string>>): Promise<void> {
  const existing = statIfPresent(file);
  // The rename would put a file in the place of a device or a pipe.
  if (existing && !existing.isFile()) throw usageError(`${file} is not a regular file. For a pipe, use -o -.`);
  const target = existing ? fs.realpathSync(file) : file;
  const staged = join(dirname(target), `.tansr-${randomUUID()}.partial`);
  // What is staged is decrypted, so it must not outlive an interrupt.
  const onSignal = (signal: NodeJS.Signals): void => {
    discard(staged);
    process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.once(signal, onSignal);
  try {
    await withFile(staged, 'wx', async (fd) => {
      for await (const chunk of await open()) await append(fd, chunk);
      await syncFile(fd);
    });
    fs.renameSync(staged, target);
    await syncDirectory(dirname(target));
  } catch (error) {
    discard(staged);
    throw toSdkError(error, 'storage_failed', `${file} could not be written`, 'Check the path and the free space.');
  } finally {
    for (const signal of SIGNALS) process.off(signal, onSignal);
  }
}
