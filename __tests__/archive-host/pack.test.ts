import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { extract, pack } from 'tar-stream';
import { packTar } from '../../src/archive-host/portable/pack.js';
import { sha256 } from '../support/archive.js';

const mtime = new Date();

test('a tar has the very bytes that tar-stream writes', async () => {
  const directory = `sessions/00001-${'a'.repeat(36)}`;
  const names = [1, 48, 49, 57, 58, 59, 100].map((length) => `${directory}/${'n'.repeat(length)}`);
  names.push('manifest.json', `${directory}/artifacts/${sha256('')}.webp`);
  const sizes = [0, 1, 511, 512, 513, 2 ** 18 - 512, 2 ** 18, 2 ** 20 + 1, 7];
  const files = names.map((name, index) => [name, randomBytes(sizes[index])]);
  const checksums = files.map(([, bytes], index) => `${sha256(bytes)}  ${names[index]}\n`).join('');

  const theirs = pack();
  for (const [name, bytes] of [...files, ['SHA256SUMS', checksums]]) theirs.entry({ name, mode: 0o600, mtime }, bytes);
  theirs.finalize();
  const ours = packTar(
    files.map(([name, bytes]) => ({ name, size: bytes.length, chunks: [bytes.subarray(0, 5), bytes.subarray(5)] })),
    mtime,
  );
  expect((await buffer(ours)).equals(await buffer(theirs))).toBe(true);
});

test.each([2 ** 33 - 1, 2 ** 33, 2 ** 40 + 5])('a header can say %d bytes', async (size) => {
  const chunks = packTar([{ name: 'large', size, chunks: [Buffer.alloc(2 ** 20)] }], mtime);
  const { value: tar } = await chunks.next();
  const entries = extract();
  entries.write(tar.subarray(0, 512));
  for await (const { header } of entries) {
    expect(header.size).toBe(size);
    break;
  }
  await expect(buffer(chunks)).rejects.toThrow('size');
  expect.assertions(2);
});
