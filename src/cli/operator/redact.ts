import type { RedactResult } from '../../extensions/index.js';
import { codeOf, commandError, usageError } from '../exit.js';
import { count, print, table, withProgress } from '../output.js';
import { confirmUntilSettled, mustAsk, type ConfirmOptions } from './confirm.js';
import { asOperator, failUnless, withoutBackend, type OperatorOptions } from './operator.js';
import { countUndone, describeEntry, describeMissing, rowsOfUndone } from './outcome.js';
import { readText } from './read-text.js';

export interface RedactOptions extends OperatorOptions, ConfirmOptions {
  readonly text?: string;
  readonly textFile?: string;
  readonly replacement?: string;
  readonly reason?: string;
}

/** Nothing that it prints holds the text. */
export async function redact(ids: readonly string[], options: RedactOptions): Promise<void> {
  const { dryRun = false, textFile = '-', replacement, reason } = options;
  // Elsewhere `-` is standard input, and here it would take every dash out of every conversation.
  if (options.text === '-') throw usageError('To read the text from standard input, leave --text out.');
  const isAsking = mustAsk(options);
  const text = options.text ?? (await readText(textFile));
  await asOperator(withoutBackend(options), async (operator) => {
    await operator.find(ids).catch((error: unknown) => {
      if (codeOf(error) !== 'session_not_found' && codeOf(error) !== 'invalid_options') throw error;
      // It is not quoted, since it may be the text.
      throw commandError('session_not_found', 'An argument is not the id of a session. The text goes after --text.');
    });
    await operator.requireEndUser();
    const run = (dryRun: boolean): Promise<RedactResult> =>
      withProgress(dryRun ? 'Searching' : 'Redacting', (onProgress) =>
        operator.hosts.redact({ ...operator.select(ids), text, replacement, reason, dryRun, onProgress }),
      );
    if (isAsking) {
      await confirmUntilSettled(async () => {
        const { redacted, cacheDropped } = await run(true);
        const caches = cacheDropped.length > 0 ? `, and drop the cache entries of ${cacheDropped.length} more` : '';
        const action = `remove the text from ${count(redacted.length, 'session')}${caches}, for good`;
        return { ids: [...redacted, ...cacheDropped], action };
      });
    }
    const result = await run(dryRun);
    failUnless(result.complete);
    print(options, { dryRun, ...result }, () => describe(result, dryRun));
  });
}

function describe(result: RedactResult, dryRun: boolean): string[] {
  const { complete, redacted, cacheDropped, missing, entry } = result;
  const rows = [
    ...redacted.map((id) => [id, dryRun ? 'would redact' : 'redacted']),
    ...cacheDropped.map((id) => [id, dryRun ? 'would drop' : 'dropped', 'cache entries, which cannot be searched']),
    ...rowsOfUndone(result),
  ];
  const lines = [
    ...table(rows),
    `${dryRun ? 'Would redact' : 'Redacted'} ${count(redacted.length, 'session')}; ${countUndone(result)}.`,
    ...describeMissing(missing),
    ...(entry ? [describeEntry(entry)] : []),
  ];
  if (!complete) return [...lines, 'Not complete.'];
  if (redacted.length > 0) return lines;
  return [...lines, 'The text was not found. If you expected it, look for a part of it with `tansr-hosts search`.'];
}
