// What the two refund examples share: their data, their question and the person at the terminal.
import { createInterface } from 'node:readline/promises';
import { createHosts } from '@tansr/sdk/extensions';

export const QUESTION = 'My teapot came cracked. Please refund order A-17.';

export function openHosts() {
  const [directory] = process.argv.slice(2);
  if (!directory) {
    console.error('Give a directory for the data, and the same one again to go on after a kill.');
    process.exit(2);
  }
  // Anyone can read this key. A real app leaves it out, to use the OS keyring, or takes it from its secrets.
  const key = { id: 'example', bytes: Buffer.alloc(32, 1) };
  return createHosts({ directory, key, authorize: ({ endUserId }) => endUserId === 'ada' });
}

export function refund({ order }) {
  console.log(`Refunding ${order}.`);
  return `Order ${order} is refunded.`;
}

export async function confirm(what) {
  const terminal = createInterface({ input: process.stdin, output: process.stdout });
  const answer = await terminal.question(`Approve ${what}? Type y or n, or kill me and run me again: `);
  terminal.close();
  return answer.trim() === 'y';
}
