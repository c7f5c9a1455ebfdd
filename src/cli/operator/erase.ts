import type { EraseResult } from '../../extensions/index.js';
import { usageError } from '../exit.js';
import { count, print, table, withProgress } from '../output.js';
import { confirmUntilSettled, mustAsk, type ConfirmOptions } from './confirm.js';
import { asOperator, failUnless, type Operator, type OperatorOptions } from './operator.js';
import { countUndone, describeEntry, describeMissing, nameParts, rowsOfUndone } from './outcome.js';

export interface EraseOptions extends OperatorOptions, ConfirmOptions {
  readonly reason?: string;
}

interface Outcome extends EraseResult {
  /** The ids that were given, of sessions or of the end user, of which there is nothing and no earlier erasure. */
  readonly unknown: string[];
}

export function erase(ids: readonly string[], options: EraseOptions): Promise<void> {
  const { dryRun = false, endUser, idle, reason } = options;
  if (ids.length === 0 && endUser === undefined && idle === undefined) {
    throw usageError('Say what to erase: --end-user, --idle or session ids.');
  }
  const isAsking = mustAsk(options);
  return asOperator(options, async (operator) => {
    const parts = operator.description.parts.map(({ part }) => part);
    if (!dryRun) operator.requireBackendFor(parts);
    if (ids.length === 0 && endUser === undefined) await operator.requireScope();
    const run = (dryRun: boolean): Promise<EraseResult> =>
      withProgress(dryRun ? 'Checking' : 'Erasing', (onProgress) =>
        operator.hosts.erase({ ...operator.select(ids), reason, dryRun, onProgress }),
      );
    if (isAsking) {
      const whose = ids.length === 0 && idle === undefined ? `all that "${endUser}" has: ` : '';
      await confirmUntilSettled(async () => {
        const { erased } = await run(true);
        const what = `${whose}the ${nameParts(parts)} of ${count(erased.length, 'session')}`;
        return { ids: erased, action: `close and erase ${what}, for good` };
      });
    }
    const result = await run(dryRun);
    const unknown = await findUnknown(operator, ids, result);
    const outcome = { ...result, complete: result.complete && unknown.length === 0, unknown };
    failUnless(outcome.complete);
    print(options, { dryRun, ...outcome }, () => describe(outcome, dryRun, nameParts(parts)));
  });
}

/** They are usually typos, and whoever was meant still has all their data. */
async function findUnknown(operator: Operator, ids: readonly string[], result: EraseResult): Promise<string[]> {
  const { hosts, authorized, applicationScopeId } = operator;
  const { endUserId } = operator.select();
  const isKnown = async (sessionId?: string): Promise<boolean> => {
    const selection = { ...operator.select(sessionId === undefined ? [] : [sessionId]), idleSince: undefined };
    if ((await hosts.list({ ...selection, limit: 1 })).sessions.length > 0) return true;
    const entries = await hosts.erasures({ ...authorized, applicationScopeId, endUserId, sessionId });
    return entries.some(({ kind }) => kind === 'erasure' || kind === 'delete');
  };
  const { erased, held, busy, failed } = result;
  const answered = new Set([...erased, ...held, ...busy, ...failed.map(({ sessionId }) => sessionId)]);
  const unknown: string[] = [];
  for (const id of new Set(ids)) if (!answered.has(id) && !(await isKnown(id))) unknown.push(id);
  if (ids.length + answered.size === 0 && endUserId !== undefined && !(await isKnown())) unknown.push(endUserId);
  return unknown;
}

function describe(outcome: Outcome, dryRun: boolean, parts: string): string[] {
  const { complete, erased, unknown, missing, entry } = outcome;
  const rows = [
    ...erased.map((id) => [id, dryRun ? 'would erase' : 'erased']),
    ...rowsOfUndone(outcome),
    ...unknown.map((id) => [id, 'unknown', 'nothing is stored, and nothing was erased earlier; check the id']),
  ];
  const what = erased.length > 0 ? `the ${parts} of ${count(erased.length, 'session')}` : '0 sessions';
  const lines = [...table(rows), `${dryRun ? 'Would erase' : 'Erased'} ${what}; ${countUndone(outcome)}.`];
  lines.push(...describeMissing(missing));
  if (dryRun) return lines;
  if (entry) lines.push(describeEntry(entry));
  else if (erased.length > 0) lines.push('Nothing records it: only a store or a host of ours keeps a ledger.');
  return [...lines, complete ? `Complete: nothing of the selection is left in the ${parts}.` : 'Not complete.'];
}
