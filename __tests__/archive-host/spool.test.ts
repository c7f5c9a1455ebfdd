import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, jest, test } from '@jest/globals';
import * as fc from 'fast-check';
import { Spool } from '../../src/archive-host/portable/spool.js';

test('any span reads back as it was written, from disk and from memory', async () => {
  const bytes = randomBytes(9 * 2 ** 20 + 17);
  const spool = new Spool();
  for (let start = 0; start < bytes.length; start += 700_001) await spool.write(bytes.subarray(start, start + 700_001));
  const spans = fc.property(fc.nat(bytes.length), fc.nat(300_000), (start, length) => {
    const end = Math.min(start + length, bytes.length);
    return spool.read({ start, end }).equals(bytes.subarray(start, end));
  });
  await fc.assert(spans, { seed: 1 });
  expect(Buffer.concat([...spool.chunks()]).equals(bytes)).toBe(true);
  await spool.clear();
});

test('what reaches the disk is sealed, in a file without a name', async () => {
  const open = jest.spyOn(fs, 'openSync');
  const spool = new Spool();
  await spool.write('a secret '.repeat(2 ** 20));
  const fd = open.mock.results[0].value;
  open.mockRestore();
  const { nlink, size } = fs.fstatSync(fd);
  expect([nlink, size > 4 * 2 ** 20]).toEqual([0, true]);
  expect(fs.readFileSync(fd).includes('secret')).toBe(false);
  await spool.clear();
});

test('a character that lies across two frames stays whole', async () => {
  const spool = new Spool();
  for (const start of ['', 'a', 'ab', 'abc']) {
    for (const character of ['é', '世', '😀']) {
      const text = start + character.repeat(300_000);
      await spool.write(text);
      expect(Buffer.concat([...spool.chunks()]).equals(Buffer.from(text))).toBe(true);
      await spool.clear();
    }
  }
});

test('a write that fails in the background fails the next, and loses nothing before it', async () => {
  const full = Object.assign(new Error('full'), { code: 'ENOSPC' });
  const write = jest.spyOn(fs, 'write').mockImplementation((...args) => setImmediate(() => args.at(-1)(full)));
  const bytes = randomBytes(4.25 * 2 ** 20);
  const spool = new Spool();
  try {
    await spool.write(bytes);
    expect(Buffer.concat([...spool.chunks()]).equals(bytes)).toBe(true);
    await expect(spool.write(bytes)).rejects.toMatchObject({ code: 'storage_failed', cause: full });
  } finally {
    write.mockRestore();
    await spool.clear();
  }
});
