import type { CopyResult } from '../../extensions/index.js';
import { exitOnceWritten, usageError } from '../exit.js';
import { count, note, print, table, withProgress } from '../output.js';
import { canAsk, confirmUntilSettled, type ConfirmOptions } from './confirm.js';
import { failUnless, withOperator, withoutBackend, type Operator, type OperatorOptions } from './operator.js';
import { describeMissing, rowsOfUndone } from './outcome.js';

export interface CopyOptions extends OperatorOptions, ConfirmOptions {
  readonly toDir?: string;
  readonly toKeyFile?: readonly string[];
  readonly toConfig?: string;
  readonly ledgerOnly?: boolean;
}

export async function copy(options: CopyOptions): Promise<void> {
  const { config, toDir, toConfig } = options;
  if ((toDir ?? toConfig) === undefined) throw usageError('Say where to: --to-dir or --to-config.');
  if (options.scope !== undefined) throw usageError('A copy takes every scope. Leave --scope out.');
  try {
    await withOperator(withoutBackend(options), { create: false }, (source) =>
      withTarget(source, options, (target) => copyBetween(source, target, options)),
    );
  } finally {
    if ((config ?? toConfig) !== undefined) exitOnceWritten();
  }
}

async function withTarget(
  source: Operator,
  { toDir, toConfig, toKeyFile, keyFile, baseUrl, ledgerOnly }: CopyOptions,
  work: (target: Operator) => Promise<void>,
): Promise<void> {
  const place = { dir: toDir, config: toConfig, keyFile: toKeyFile ?? keyFile };
  // A ledger is for data that has been restored, so there an empty place is a mistyped one.
  const opening = { create: !ledgerOnly && source.description.parts.map(({ part }) => part), isTarget: true };
  await withOperator(place, opening, (target) => {
    // Only a target that has a backend gets it: a backup would be bound to it for good.
    const needsBackend = baseUrl !== undefined && target.description.parts.some((one) => one.backend === 'required');
    return needsBackend ? withOperator({ ...place, baseUrl }, opening, work) : work(target);
  });
}

async function copyBetween(source: Operator, target: Operator, options: CopyOptions): Promise<void> {
  const { dryRun = false, yes, ledgerOnly } = options;
  const { hosts, authorized } = source;
  const isSealed = ({ description }: Operator): boolean | undefined =>
    description.parts.find(({ part }) => part === 'store')?.sealed;
  if (options.toDir !== undefined && !ledgerOnly && isSealed(source) && isSealed(target) === false)
    throw usageError("The target's store is not encrypted, and the source's is. Copy into a new directory.");
  // It erases only what was erased before, so a nightly job must not stop for want of a terminal.
  if (!dryRun && !yes && canAsk()) {
    await confirmUntilSettled(async () => {
      const { erased } = await hosts.copyTo(target.hosts, { ...authorized, ledgerOnly: true, dryRun: true });
      return { ids: erased, action: `erase from the target ${count(erased.length, 'session')} that the ledger names` };
    });
  }
  const result = await withProgress(dryRun ? 'Checking' : 'Copying', (onProgress) =>
    hosts.copyTo(target.hosts, { ...authorized, ledgerOnly, dryRun, onProgress }),
  );
  const hasKey = options.toConfig ?? options.toKeyFile ?? options.keyFile ?? process.env.TANSR_KEY;
  if (result.isNewTarget && !hasKey)
    note("The copy's key is in this machine's keyring alone. For a backup that outlives it, use --to-key-file.");
  failUnless(result.complete);
  print(options, { dryRun, ...result }, () => describe(result, dryRun));
}

function describe(result: CopyResult, dryRun: boolean): string[] {
  const { complete, copied, unchanged, erased, dropped, failed, missing = [], ledgerEntries } = result;
  const rows = [
    ...erased.map((id) => [id, dryRun ? 'would erase' : 'erased', 'from the target, as the ledger says']),
    ...dropped.map((id) => [id, 'left out', 'the ledger says that it was erased, yet the source has it']),
    ...rowsOfUndone(result),
  ];
  const inTarget = missing.filter(({ side }) => side === 'target');
  const lacking = inTarget.filter(({ location }) => location === undefined).map(({ part }) => part);
  return [
    ...table(rows),
    `${dryRun ? 'Would copy' : 'Copied'} ${count(copied.length, 'session')} and ${ledgerEntries} of the ledger's entries; ` +
      `${unchanged.length} unchanged, ${erased.length} erased, ${failed.length} failed.`,
    ...describeMissing(missing.filter(({ side }) => side === 'source')),
    ...inTarget
      .filter(({ location }) => location !== undefined)
      .map(
        ({ part, location }) =>
          `Not reached: the ${part} that the target had at ${location}. Put it back, or use --to-config. ` +
          `If it is gone for good, run \`tansr-hosts forget-part ${part}\` on the target.`,
      ),
    ...lacking.map((part) => `The target has no ${part} here. Make a directory ${part}/ in it, or use --to-config.`),
    ...(complete ? [] : ['Not complete.']),
  ];
}
