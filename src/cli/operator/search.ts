import { count, print, table } from '../output.js';
import { asOperator, type OperatorOptions } from './operator.js';
import { readText } from './read-text.js';

export interface SearchOptions extends OperatorOptions {
  readonly limit?: number;
}

export async function search(given: string, ids: readonly string[], options: SearchOptions): Promise<void> {
  const text = given === '-' ? await readText('-') : given;
  const { limit } = options;
  await asOperator(options, async (operator) => {
    await operator.find(ids);
    await operator.requireEndUser();
    const hits = await operator.hosts.search({ ...operator.select(ids), text, limit });
    const sessions = new Set(hits.map(({ sessionId }) => sessionId));
    const more = hits.length === limit ? '; --limit may have left out more' : '';
    print(options, hits, () => [
      ...table(hits.map(({ sessionId, sequence, snippet }) => [sessionId, sequence ?? '-', snippet])),
      `${count(hits.length, 'hit')} in ${count(sessions.size, 'session')}${more}.`,
    ]);
  });
}
