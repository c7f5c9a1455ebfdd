import { TansrSdkError } from '../../errors.js';
import { purge, type Host, type PurgeResult } from '../../extensions/index.js';
import { coreOf } from '../../host/registry.js';
import { canAsk, confirm } from '../confirm.js';
import { withData, type Data } from '../data.js';
import { describeError, EXIT, usageError } from '../exit.js';
import { failNameless } from '../nameless.js';
import { operatorOn, type OperatorOptions } from '../operator.js';
import { count, note, print, table, withProgress } from '../output.js';
import { purgeHistories } from '../purge-histories.js';
import { sweep } from '../sweep.js';

export interface PurgeCommandOptions extends OperatorOptions {
  readonly archive?: boolean;
  readonly history?: boolean;
  readonly dryRun?: boolean;
  readonly yes?: boolean;
}

interface Outcome extends PurgeResult {
  /** Deletes that had begun earlier. */
  readonly finished: string[];
}

/** `sessionIds` is `undefined` where the options alone select, and empty where only pending deletes are to go. */
interface Pass {
  readonly sessionIds: readonly string[] | undefined;
  readonly dryRun: boolean;
}

const NOTHING: PurgeResult = { complete: true, deleted: [], absent: [], busy: [], failed: [] };
const IDS_IN_QUESTION = 10;

export function purgeSessions(ids: readonly string[], options: PurgeCommandOptions): Promise<void> {
  const { dryRun = false, yes, endUser, idle } = options;
  if (!dryRun && !yes && !canAsk()) {
    throw usageError('There is no terminal to ask on. Add --yes to erase, or --dry-run to see what would go.');
  }
  return withData(options, { create: false }, async (data) => {
    const sessionIds = ids.length === 0 && (endUser !== undefined || idle !== undefined) ? undefined : ids;
    if (sessionIds?.length !== 0) await checkTargets(data, options);
    let outcome = await run(data, options, { sessionIds, dryRun: dryRun || !yes });
    if (!dryRun && !yes && outcome.deleted.length + outcome.finished.length > 0) {
      if (!(await ask(data, options, outcome))) throw new TansrSdkError('cancelled', 'Nothing was erased.');
      outcome = await runAgreed(data, options, outcome);
    }
    const swept = dryRun ? 0 : await sweep(data);
    if (swept > 0) note(`Erased the remains of ${count(swept, 'interrupted write')}.`);
    if (sessionIds?.length === 0 && outcome.complete && outcome.finished.length + swept === 0) {
      throw usageError('No delete is pending. Say what to erase: session ids, --end-user or --idle.');
    }
    if (!outcome.complete) process.exitCode = EXIT.failed;
    print(options, { dryRun, ...outcome }, () => describe(outcome, dryRun, partsOf(data, options)));
  });
}

function hostsOf({ archiveHost, cacheHost }: Data, { archive }: PurgeCommandOptions): Host[] {
  return [cacheHost, archive ? archiveHost : undefined].filter((host) => host !== undefined);
}

function partsOf(data: Data, options: PurgeCommandOptions): string {
  const parts = [...hostsOf(data, options).map(({ kind }) => kind), ...(options.history ? ['history'] : [])];
  return new Intl.ListFormat('en-GB').format(parts);
}

/** Before anything is erased: a session must not lose one part only to be refused the next. */
async function checkTargets(data: Data, options: PurgeCommandOptions): Promise<void> {
  const hosts = hostsOf(data, options);
  if (options.history && !data.hasStore)
    throw usageError('--history needs the store. Add --store-dir, or use --config.');
  // Only these two show that the app has no archive, rather than that it was left out.
  if (options.archive && !data.archiveHost && options.dir === undefined && options.config === undefined) {
    throw usageError('--archive needs the archive. Add --archive-dir.');
  }
  if (hosts.length === 0 && !options.history)
    return note('There is no cache here. --archive and --history erase more.');
  if (hosts.length === 0 && data.archiveHost && (await hasBackend(data.archiveHost))) {
    throw usageError("The archive's backend confirms deletes here, so --history needs --archive.");
  }
  if (hosts.length === 0 && options.baseUrl !== undefined) {
    throw usageError('A backend confirms only deletes from a cache or an archive. Name one, or drop --base-url.');
  }
  if (options.dryRun) return;
  for (const host of hosts) {
    if (!(await hasBackend(host))) continue;
    const what = `Deletes from this ${host.kind} must be confirmed by the app's backend`;
    if (coreOf(host).baseUrl === undefined) {
      throw new TansrSdkError('authorization_not_configured', `${what}, and none is given.`);
    }
    if (!operatorOn(data, options).authorization.token)
      throw new TansrSdkError('unauthorized', `${what}, which needs a token.`);
  }
}

async function hasBackend(host: Host): Promise<boolean> {
  const { baseUrl, journal } = coreOf(host);
  return baseUrl !== undefined || Boolean((await journal.medium.openToRead()).document?.requiresConfirmation);
}

async function run(data: Data, options: PurgeCommandOptions, { sessionIds, dryRun }: Pass): Promise<Outcome> {
  const operator = operatorOn(data, options);
  const hosts = hostsOf(data, options);
  const pending = await withProgress('Pending deletes:', async (onProgress) => {
    if (data.hosts.length === 0) return NOTHING;
    return purge({ ...operator, endUserId: undefined, hosts: data.hosts, pending: true, dryRun, onProgress });
  });
  const isBackendDown =
    pending.deleted.length === 0 &&
    pending.failed.some(({ code }) => code === 'authority_unavailable' || code === 'delete_unconfirmed');
  if (isBackendDown) note('The backend is not answering, so no new delete was begun.');

  const answer = await withProgress(dryRun ? 'Checking' : 'Erasing', async (onProgress) => {
    if (isBackendDown || sessionIds?.length === 0) return NOTHING;
    const pass = { sessionIds, dryRun, onProgress };
    if (hosts.length === 0 && options.history) return purgeHistories(data, options, pass);
    if (hosts.length === 0) return { ...NOTHING, absent: [...(sessionIds ?? [])] };
    return purge({ ...operator, ...pass, hosts, idleSince: options.idle, history: options.history });
  });
  const places = [...hosts.map(({ kind }) => kind), ...(options.history ? (['store'] as const) : [])];
  const asked = await failNameless(data, places, answer);
  const finished = new Set(pending.deleted);
  return {
    complete: pending.complete && asked.complete,
    finished: pending.deleted,
    deleted: asked.deleted,
    absent: asked.absent.filter((sessionId) => !finished.has(sessionId)),
    busy: [...new Set([...pending.busy, ...asked.busy])],
    failed: onePerSession([...pending.failed, ...asked.failed]),
  };
}

/** Only what the question named: a session that has appeared, or been closed, since then was not agreed to. */
async function runAgreed(data: Data, options: PurgeCommandOptions, plan: Outcome): Promise<Outcome> {
  const done = await run(data, options, { sessionIds: plan.deleted, dryRun: false });
  return {
    ...done,
    complete: plan.complete && done.complete,
    absent: [...plan.absent, ...done.absent],
    busy: [...new Set([...plan.busy, ...done.busy])],
    failed: onePerSession([...plan.failed, ...done.failed]),
  };
}

function onePerSession(failed: PurgeResult['failed']): PurgeResult['failed'] {
  return [...new Map(failed.map((failure) => [failure.sessionId, failure])).values()];
}

function ask(data: Data, options: PurgeCommandOptions, { deleted, finished }: Outcome): Promise<boolean> {
  const ids = [...new Set([...finished, ...deleted])];
  for (const sessionId of ids.slice(0, IDS_IN_QUESTION)) note(`  ${sessionId}`);
  if (ids.length > IDS_IN_QUESTION) note(`  and ${ids.length - IDS_IN_QUESTION} more, which --dry-run lists`);
  const steps = [
    finished.length > 0 && `finish ${count(finished.length, 'pending delete')}`,
    deleted.length > 0 && `erase the ${partsOf(data, options)} of ${count(deleted.length, 'session')}`,
  ];
  return confirm(`This will ${steps.filter(Boolean).join(' and ')}, for good. Go on?`);
}

function describe({ finished, deleted, absent, busy, failed }: Outcome, dryRun: boolean, parts: string): string[] {
  const rows = [
    ...finished.map((id) => [id, dryRun ? 'would finish' : 'finished', 'a delete was pending']),
    ...deleted.map((id) => [id, dryRun ? 'would erase' : 'erased', parts]),
    ...absent.map((id) => [id, 'absent']),
    ...busy.map((id) => [id, 'busy', 'open in the app; skipped']),
    ...failed.map(({ sessionId, code, message }) => [
      sessionId,
      'failed',
      describeError(new TansrSdkError(code, message)),
    ]),
  ];
  const erased = count(new Set([...finished, ...deleted]).size, 'session');
  return [
    ...table(rows),
    `${dryRun ? 'Would erase' : 'Erased'} ${erased}; ${busy.length} busy, ${failed.length} failed.`,
  ];
}
