import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { expect, jest, test } from '@jest/globals';
import * as fc from 'fast-check';
import { Spool } from '../../src/archive-host/portable/spool.js';

test('any span reads back as it was written, from disk and from memory', async () => {
  const bytes = randomBytes(9 * 2 ** 20 + 17);
  const spool = new Spool();
  for (let start = 0; start < bytes.length; start += 700_001) spool.write(bytes.subarray(start, start + 700_001));
  const spans = fc.property(fc.nat(bytes.length), fc.nat(300_000), (start, length) => {
    const end = Math.min(start + length, bytes.length);
    return spool.read({ start, end }).equals(bytes.subarray(start, end));
  });
  await fc.assert(spans, { seed: 1 });
  expect(Buffer.concat([...spool.chunks()]).equals(bytes)).toBe(true);
  spool.close();
});

test('what reaches the disk is sealed, in a file without a name', () => {
  const open = jest.spyOn(fs, 'openSync');
  const spool = new Spool();
  spool.write('a secret '.repeat(2 ** 20));
  const fd = open.mock.results[0].value;
  open.mockRestore();
  const { nlink, size } = fs.fstatSync(fd);
  expect([nlink, size > 8 * 2 ** 20]).toEqual([0, true]);
  expect(fs.readFileSync(fd).includes('secret')).toBe(false);
  spool.close();
});
