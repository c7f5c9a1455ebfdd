import { count, print, table, withProgress } from '../output.js';
import { asOperator, failUnless, type OperatorOptions } from './operator.js';
import { describeFailure } from './outcome.js';

export function verify(ids: readonly string[], options: OperatorOptions): Promise<void> {
  return asOperator(options, async (operator) => {
    await operator.find(ids);
    await operator.requireEndUser();
    const result = await withProgress('Verifying', (onProgress) =>
      operator.hosts.verify({ ...operator.select(ids), onProgress }),
    );
    const { ok, sessions, problems } = result;
    failUnless(ok);
    const verdict = !ok ? count(problems.length, 'problem') : sessions > 0 ? 'all intact' : 'there is none to check';
    print(options, result, () => [
      ...table(problems.map((problem) => [problem.sessionId ?? '-', problem.place, describeFailure(problem)])),
      `Verified ${count(sessions, 'session')}: ${verdict}.`,
    ]);
  });
}
