import { mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from '@jest/globals';

const directories = [];

afterAll(() => {
  for (const directory of directories.splice(0)) rmSync(directory, { recursive: true, force: true });
});

/** A new empty directory, removed when the test file ends. */
export function temporaryDirectory() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), 'tansr-test-')));
  directories.push(directory);
  return directory;
}

/** Every file below `directory`: its path to its bytes. */
export function filesBelow(directory) {
  const files = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((entry) => join(entry.parentPath, entry.name));
  return new Map(paths.map((path) => [path, readFileSync(path)]));
}

/** Holds whoever calls `pass()` until `open()`. `reached` resolves when the first one arrives. */
export function gate() {
  let open, arrive;
  const opened = new Promise((resolve) => (open = resolve));
  const reached = new Promise((resolve) => (arrive = resolve));
  const pass = () => {
    arrive();
    return opened;
  };
  return { open, opened, reached, pass };
}

export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

export const testKey = (fill = 1, id = `key-${fill}`) => ({ id, bytes: Buffer.alloc(32, fill) });
export const user = (text) => ({ role: 'user', blocks: [{ t: 'text', text }] });
export const assistant = (text) => ({ role: 'assistant', blocks: [{ t: 'text', text }] });
