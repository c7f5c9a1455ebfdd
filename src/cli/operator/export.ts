import { resolve } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { usageError } from '../exit.js';
import { count, note, print, withProgress } from '../output.js';
import { asOperator, failUnless, type OperatorOptions } from './operator.js';
import { describeFailure, describeMissing } from './outcome.js';
import { writeWhole } from './write-whole.js';

export interface ExportOptions extends OperatorOptions {
  readonly output: string;
  readonly format: 'tar' | 'jsonl';
}

export function exportSessions(ids: readonly string[], options: ExportOptions): Promise<void> {
  const { output, format } = options;
  if (output === '-' && options.json) throw usageError('--json and -o - both need standard output. Drop one.');
  if (output === '-' && format === 'tar' && process.stdout.isTTY) {
    throw usageError('A tar file is not for a terminal. Redirect it, or give -o a file.');
  }
  return asOperator(options, async (operator) => {
    await operator.find(ids);
    await operator.requireEndUser();
    const { complete, exported, skipped, missing } = await withProgress('Exporting', async (onProgress) => {
      const stream = await operator.hosts.export({ ...operator.select(ids), format, onProgress });
      const { result } = stream;
      await (output === '-' ? pipeline(stream, process.stdout, { end: false }) : writeWhole(output, stream));
      return result;
    });

    const lacks = skipped.map((one) => ({ sessionId: one.sessionId, code: one.code, reason: describeFailure(one) }));
    for (const { sessionId, reason } of lacks)
      note(`Left out ${exported.includes(sessionId) ? 'a part of ' : ''}"${sessionId}": ${reason}`);
    for (const line of describeMissing(missing)) note(line);
    failUnless(complete);
    if (output === '-') return;
    const file = resolve(output);
    print(options, { file, complete, exported, skipped: lacks, missing }, () => [
      `Exported ${count(exported.length, 'session')} to ${file}${complete ? '' : ', which is not complete'}.`,
    ]);
  });
}
