import type { KeyRotation } from '../../index.js';
import { usageError } from '../exit.js';
import { count, print, table } from '../output.js';
import { readKeyFile } from '../read-key.js';
import { asOperator, failUnless, withoutBackend, type Operator, type OperatorOptions } from './operator.js';
import { describeMissing } from './outcome.js';

export interface RotateOptions extends OperatorOptions {
  readonly newKeyFile?: string;
}

export async function rotateKey(options: RotateOptions): Promise<void> {
  const { newKeyFile, keyFile = [], config } = options;
  if (newKeyFile === undefined && config === undefined && keyFile.length < 2) {
    throw usageError('Give the key to rotate to with --new-key-file. `tansr-hosts keygen -o FILE` makes one.');
  }
  const newKey = newKeyFile === undefined ? undefined : await readKeyFile('--new-key-file', newKeyFile);
  const rotate = async (operator: Operator): Promise<void> => {
    operator.refuseNarrowerScope();
    const result = await operator.hosts.rotateKey(operator.authorized);
    const { complete, missing, ...rotations } = result;
    failUnless(complete);
    print(options, result, () => [
      ...table(Object.entries(rotations).flatMap(([part, rotation]) => rowsOf(part, rotation))),
      ...describeMissing(missing),
      complete ? 'Done: the new key alone opens everything here.' : 'Not done: keep both keys, and run this again.',
      ...(complete ? ['Backups that were made earlier still need the old key.'] : []),
    ]);
  };
  await asOperator(withoutBackend(options), rotate, { create: false, newKey });
}

function rowsOf(part: string, { rewrapped, busy, failed }: KeyRotation): string[][] {
  return [
    [part, 'rewrapped', count(rewrapped.length, 'session')],
    ...busy.map((sessionId) => [part, 'busy', sessionId]),
    ...failed.map(({ sessionId, code, message }) => [part, 'failed', `${sessionId}: ${message} [${code}]`]),
  ];
}
