import type { PurgeResult } from '../../extensions/index.js';
import { usageError } from '../exit.js';
import { count, note, print, table, withProgress } from '../output.js';
import { confirm, mustAsk, type ConfirmOptions } from './confirm.js';
import { asOperator, failUnless, type Operator, type OperatorOptions, type Part } from './operator.js';
import { countUndone, describeMissing, nameParts, rowsOfUndone } from './outcome.js';

export interface PurgeOptions extends OperatorOptions, ConfirmOptions {
  readonly cacheOnly?: boolean;
  readonly archive?: boolean;
  readonly history?: boolean;
}

interface Outcome extends PurgeResult {
  /** Deletes that had begun earlier. */
  readonly finished: string[];
}

/** `ids` is `undefined` where the options alone select, and empty where only pending deletes are to go. */
interface Pass {
  readonly ids: readonly string[] | undefined;
  readonly dryRun: boolean;
}

const NOTHING: PurgeResult = { complete: true, deleted: [], absent: [], busy: [], failed: [] };

export function purge(named: readonly string[], options: PurgeOptions): Promise<void> {
  const { dryRun = false, endUser, idle, cacheOnly, archive, history } = options;
  const ids = named.length === 0 && (endUser !== undefined || idle !== undefined) ? undefined : named;
  if (!ids && !cacheOnly && !archive && !history) {
    throw usageError(
      'Say what goes: --cache-only, or with the cache --archive, --history or both. `tansr-hosts erase` takes everything.',
    );
  }
  const isAsking = mustAsk(options);
  return asOperator(options, async (operator) => {
    const asked: Part[] = ['cache', ...(archive ? ['archive' as const] : []), ...(history ? ['store' as const] : [])];
    const parts = asked.filter((part) => operator.has(part));
    if (ids?.length !== 0) checkParts(operator, options, parts);
    if (!ids) await operator.requireScope();
    let outcome = await run(operator, options, { ids, dryRun: dryRun || isAsking });
    if (isAsking) {
      await ask(outcome, parts);
      // Only what the question named: a session that has appeared, or been closed, since then was not agreed to.
      const done = await run(operator, options, { ids: outcome.deleted, dryRun: false });
      outcome = { ...merge(outcome, done), finished: done.finished };
    }
    const { complete, finished, swept = 0 } = outcome;
    if (swept > 0) note(`Erased the remains of ${count(swept, 'interrupted write')}.`);
    if (ids?.length === 0 && complete && finished.length + swept === 0) {
      throw usageError('No delete is pending. Say what to erase: session ids, --end-user or --idle.');
    }
    failUnless(complete);
    print(options, { dryRun, ...outcome }, () => describe(outcome, dryRun, parts));
  });
}

/** Before anything is erased: a session must not lose one part only to be refused the next. */
function checkParts(operator: Operator, options: PurgeOptions, parts: readonly Part[]): void {
  if (options.history && !operator.has('store'))
    throw usageError('--history needs the store. Add --store-dir, or use --config.');
  // Only these two show that the app has no archive, rather than that it was left out.
  if (options.archive && !operator.has('archive') && options.dir === undefined && options.config === undefined) {
    throw usageError('--archive needs the archive. Add --archive-dir.');
  }
  if (parts.length === 0) note('There is no cache here. --archive and --history erase more.');
  else if (!options.dryRun) operator.requireBackendFor(parts);
}

async function run(operator: Operator, options: PurgeOptions, { ids, dryRun }: Pass): Promise<Outcome> {
  const { hosts } = operator;
  const everyone = { ...operator.select(), endUserId: undefined, idleSince: undefined };
  const pending = await withProgress('Pending deletes:', (onProgress) =>
    hosts.purge({ ...everyone, pending: true, dryRun, onProgress }),
  );
  const isBackendDown =
    pending.deleted.length === 0 &&
    pending.failed.some(({ code }) => code === 'authority_unavailable' || code === 'delete_unconfirmed');
  if (isBackendDown) note('The backend is not answering, so no new delete was begun.');

  const { archive = false, history = false } = options;
  const asked = await withProgress(dryRun ? 'Checking' : 'Erasing', async (onProgress) => {
    if (isBackendDown || ids?.length === 0) return NOTHING;
    return hosts.purge({ ...operator.select(ids), cache: true, archive, history, dryRun, onProgress });
  });
  const finished = new Set(pending.deleted);
  const merged = merge(
    { ...pending, absent: [], kept: pending.kept?.filter((part) => asked === NOTHING || asked.kept?.includes(part)) },
    asked,
  );
  return { ...merged, finished: pending.deleted, absent: merged.absent.filter((id) => !finished.has(id)) };
}

/** What `later` has deleted, and all that either has left. */
function merge(earlier: PurgeResult, later: PurgeResult): PurgeResult {
  const both = <T>(of: (result: PurgeResult) => readonly T[] | undefined, keyOf = (one: T): unknown => one): T[] => [
    ...new Map([earlier, later].flatMap((result) => of(result) ?? []).map((one) => [keyOf(one), one])).values(),
  ];
  const kept = both((result) => result.kept);
  const missing = both(
    (result) => result.missing,
    ({ part, location }) => `${part} ${location}`,
  );
  const swept = (earlier.swept ?? 0) + (later.swept ?? 0);
  return {
    complete: earlier.complete && later.complete,
    deleted: later.deleted,
    absent: both(({ absent }) => absent),
    busy: both(({ busy }) => busy),
    failed: both(
      ({ failed }) => failed,
      ({ sessionId }) => sessionId,
    ),
    ...(kept.length > 0 && { kept }),
    ...(missing.length > 0 && { missing }),
    ...(swept > 0 && { swept }),
  };
}

async function ask({ deleted, finished }: Outcome, parts: readonly Part[]): Promise<void> {
  const steps = [
    finished.length > 0 && `finish ${count(finished.length, 'pending delete')}`,
    deleted.length > 0 && `erase the ${nameParts(parts)} of ${count(deleted.length, 'session')}`,
  ].filter(Boolean);
  if (steps.length > 0) await confirm(`${steps.join(' and ')}, for good`, [...new Set([...finished, ...deleted])]);
}

function describe(outcome: Outcome, dryRun: boolean, parts: readonly Part[]): string[] {
  const { finished, deleted, absent, kept, missing } = outcome;
  const names = nameParts(parts);
  const rows = [
    ...finished.map((id) => [id, dryRun ? 'would finish' : 'finished', 'a delete was pending']),
    ...deleted.map((id) => [id, dryRun ? 'would erase' : 'erased', names]),
    ...absent.map((id) => [id, 'absent', names && `has no ${names}`]),
    ...rowsOfUndone(outcome),
  ];
  const erased = deleted.length > 0 ? `the ${names} of ${count(deleted.length, 'session')}` : '0 sessions';
  const pending = finished.length > 0 ? `${count(finished.length, 'pending delete')}, ` : '';
  return [
    ...table(rows),
    `${dryRun ? 'Would erase' : 'Erased'} ${erased}; ${pending}${countUndone(outcome)}.`,
    ...(kept
      ? [`${dryRun ? 'Would keep' : 'Kept'} the ${nameParts(kept)}. \`tansr-hosts erase\` takes everything.`]
      : []),
    ...describeMissing(missing),
  ];
}
