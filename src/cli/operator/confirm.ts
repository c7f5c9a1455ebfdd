import { createInterface } from 'node:readline';
import { commandError, usageError } from '../exit.js';
import { note } from '../output.js';
import { safeLine } from '../terminal.js';

export interface ConfirmOptions {
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

const IDS_IN_QUESTION = 10;

export function canAsk(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY);
}

/** Whether to ask. It is called before anything is opened, so that a script without `--yes` fails at once. */
export function mustAsk({ dryRun, yes }: ConfirmOptions): boolean {
  if (dryRun || yes) return false;
  if (canAsk()) return true;
  throw usageError('There is no terminal to ask on. Add --yes to go ahead, or --dry-run to see what would happen.');
}

/** Throws unless a yes is typed: Enter alone is none, nor is the end of input. */
export async function confirm(action: string, ids: readonly string[] = []): Promise<void> {
  for (const sessionId of ids.slice(0, IDS_IN_QUESTION)) note(`  ${sessionId}`);
  if (ids.length > IDS_IN_QUESTION) note(`  and ${ids.length - IDS_IN_QUESTION} more, which --dry-run lists`);
  process.stderr.write(`${safeLine(`This will ${action}. Go on?`)} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const { value: answer = '' } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw commandError('cancelled', 'Nothing was changed.');
}

/**
 * For a request that must go to the library as it is, and cannot be narrowed to the sessions that were named. It asks
 * again whenever `plan` has grown while the question was open.
 */
export async function confirmUntilSettled(
  plan: () => Promise<{ readonly ids: readonly string[]; readonly action: string }>,
): Promise<void> {
  for (let agreed = new Set<string>(); ;) {
    const { ids, action } = await plan();
    if (ids.every((id) => agreed.has(id))) return;
    if (agreed.size > 0) note('There are more sessions than when you were asked.');
    await confirm(action, ids);
    agreed = new Set(ids);
  }
}
