import { createInterface } from 'node:readline';
import { safeLine } from './terminal.js';

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Only a typed yes is yes: not Enter alone, nor the end of input. */
export async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${safeLine(question)} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  try {
    for await (const answer of lines) return /^y(es)?$/i.test(answer.trim());
    return false;
  } finally {
    lines.close();
  }
}
