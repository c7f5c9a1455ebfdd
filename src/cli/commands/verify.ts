import { withData } from '../data.js';
import { EXIT } from '../exit.js';
import { findProblems, type Problem } from '../find-problems.js';
import { select } from '../inventory.js';
import { operatorOn, type OperatorOptions } from '../operator.js';
import { count, print, table, withProgress } from '../output.js';

export function verify(ids: readonly string[], options: OperatorOptions): Promise<void> {
  return withData(options, { create: false }, async (data) => {
    const operator = operatorOn(data, options);
    const sessions = await select(data, options, ids);
    const problems: Problem[] = [];
    await withProgress('Verifying', async (onProgress) => {
      for (const [index, session] of sessions.entries()) {
        problems.push(...(await findProblems(data, session, operator)));
        onProgress({ done: index + 1, total: sessions.length });
      }
    });
    const ok = problems.length === 0;
    if (!ok) process.exitCode = EXIT.failed;
    print(options, { ok, sessions: sessions.length, problems }, () => [
      ...table(problems.map(({ sessionId, place, message }) => [sessionId, place, message])),
      `Verified ${count(sessions.length, 'session')}: ${ok ? 'all intact' : count(problems.length, 'problem')}.`,
    ]);
  });
}
