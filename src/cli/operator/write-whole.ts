import { randomUUID } from 'node:crypto';
import { realpathSync, renameSync, rmSync, statSync } from 'node:fs';
import { open, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileError, usageError } from '../exit.js';

type Content = string | AsyncIterable<Uint8Array | string>;

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Afterwards `file` is complete, durable and private, or else as it was before. */
export async function writeWhole(file: string, content: Content): Promise<void> {
  const existing = statSync(file, { throwIfNoEntry: false });
  // The rename would put a file in the place of a device or a pipe.
  if (existing && !existing.isFile()) throw usageError(`${file} is not a regular file. For a pipe, use -o -.`);
  const target = existing ? realpathSync(file) : file;
  const staged = join(dirname(target), `.tansr-${randomUUID()}.partial`);
  // What is staged is decrypted, so it must not outlive an interrupt.
  const onSignal = (signal: NodeJS.Signals): void => {
    rmSync(staged, { force: true });
    process.kill(process.pid, signal);
  };
  for (const signal of SIGNALS) process.once(signal, onSignal);
  try {
    await writePrivate(staged, content);
    renameSync(staged, target);
    await syncDirectory(dirname(target));
  } catch (error) {
    throw fileError(error, `${file} could not be written`, 'Check the path and the free space.');
  } finally {
    for (const signal of SIGNALS) process.off(signal, onSignal);
    rmSync(staged, { force: true });
  }
}

/** Durable and private, and never in the place of another file. */
export async function writeNew(file: string, content: string): Promise<void> {
  try {
    await writePrivate(file, content);
    await syncDirectory(dirname(file));
  } catch (error) {
    throw fileError(error, `${file} could not be created`, 'Check the path. A file that exists is left alone.');
  }
}

async function writePrivate(file: string, content: Content): Promise<void> {
  const handle = await open(file, 'wx', 0o600);
  try {
    await writeFile(handle, content);
    await handle.datasync();
  } finally {
    await handle.close();
  }
}

async function syncDirectory(directory: string): Promise<void> {
  // Windows cannot sync one.
  if (process.platform === 'win32') return;
  const handle = await open(directory, 'r');
  await handle.sync().finally(() => handle.close());
}
