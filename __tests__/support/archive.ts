import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect } from '@jest/globals';
import { createNodeArchiveHost } from '../../src/extensions/index.js';
import { createFileSessionStore } from '../../src/index.js';
import { assistant, filesBelow, temporaryDirectory, testKey, user } from './basics.js';

export const turn = (text) => [user(`ask ${text}`), assistant(`answer ${text}`)];
export const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex');
export const image = (bytes, mime = 'image/png') => ({ t: 'image', mime, data: bytes.toString('base64') });

/** A store and an archive host in a directory of their own. `wrapStore` stands between the two. */
export function machine({
  directory = temporaryDirectory(),
  key = testKey(),
  wrapStore = (store) => store,
  ...options
} = {}) {
  const files = createFileSessionStore({ dir: join(directory, 'store'), key });
  const store = wrapStore(files);
  const archive = { directory: join(directory, 'archive'), key };
  const host = createNodeArchiveHost({ store, archive, authorize: () => true, ...options });
  return {
    directory,
    store,
    host,
    /** Opens the session, appends each turn, and closes it. */
    async record(sessionId, turns, request = {}) {
      const session = await host.open({ mode: 'auto', sessionId, ...request });
      for (const messages of turns) await session.append(messages);
      await close(session);
    },
    async records(sessionId, request = {}) {
      return (await host.readArchiveRecords({ sessionId, limit: 10_000, maxBytes: 2 ** 30, ...request })).records;
    },
    export: async (request) => buffer(await host.exportArchive(request)),
    import: (tar, request) => host.importArchive({ source: Readable.from([tar]), ...request }),
    archiveFiles: (sessionId) => files.directoryOf(sessionId).replace(join(directory, 'store'), archive.directory),
  };
}

export async function close(session) {
  expect((await session.closeAsync()).status).toBe('completed');
}

/** Unpacks with the system's tar into a new directory. */
export function untar(tar) {
  const tree = temporaryDirectory();
  execFileSync('tar', ['-xf', '-', '-C', tree], { input: tar });
  return tree;
}

export function retar(tree, ...args) {
  return execFileSync('tar', ['-cf', '-', '-C', tree, ...(args.length > 0 ? args : ['.'])], { maxBuffer: 2 ** 30 });
}

export function pathsIn(tree) {
  return [...filesBelow(tree).keys()].map((path) => relative(tree, path)).sort();
}

/** As someone would who has edited an export and knows what SHA256SUMS is for. */
export function rewriteChecksums(tree) {
  const paths = pathsIn(tree).filter((path) => path !== 'SHA256SUMS');
  const files = filesBelow(tree);
  writeFileSync(
    join(tree, 'SHA256SUMS'),
    paths.map((path) => `${sha256(files.get(join(tree, path)))}  ${path}\n`).join(''),
  );
}

export const fiveMethods = ({ create, get, list, commit, delete: remove }) => ({
  create,
  get,
  list,
  commit,
  delete: remove,
});
