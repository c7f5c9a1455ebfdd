import { PostgresSaver } from '@langchain/langgraph-checkpoint-postgres';
import { startPostgres } from '../__tests__/support/services.mjs';
import { createPostgresStorage } from '../dist/postgres.js';
import { langGraph, ours } from './contenders.mjs';
import { faster, inTurn } from './measure.mjs';
import { earlyTurns, lateTurn, turnsPerSecond } from './turns.mjs';

const PEER = 'LangGraph JS, PostgreSQL saver';

export default async function () {
  const postgres = await startPostgres();
  try {
    const saver = new PostgresSaver(postgres.pool());
    await saver.setup();
    const contenders = [ours({ storage: createPostgresStorage({ pool: postgres.pool() }) }), langGraph(saver)];
    const both = (rounds, measure) => inTurn(rounds, ...contenders.map((contender) => () => measure(contender)));
    return [
      faster('A turn on PostgreSQL, turn 300', PEER, await both(3, lateTurn), 10),
      faster('A turn on PostgreSQL, turns 1 to 20', PEER, await both(11, earlyTurns), 2),
      faster('64 sessions at once on PostgreSQL', PEER, await both(3, turnsPerSecond), 8, 'turns/s'),
    ];
  } finally {
    await postgres.stop();
  }
}
