// Conversations with tool calls, stored turn by turn as an app's own loop would.
import { join } from 'node:path';
import { SqliteSaver } from '@langchain/langgraph-checkpoint-sqlite';
import { toOpenAiMessages } from '../dist/index.js';
import { readTranscripts, turnsOf } from '../examples/main-job/transcripts.mjs';
import { transcripts } from '../scripts/transcripts.mjs';
import { langGraph, ours } from './contenders.mjs';
import { faster, inTurn, mean, newDirectory, timeEach } from './measure.mjs';

export default async function () {
  const chats = readTranscripts(transcripts.path).map(({ messages }) => turnsOf(messages));
  const asOpenAi = chats.map((turns) => turns.map((messages) => toOpenAiMessages({ messages })));
  const [app, peer] = [ours(), langGraph(SqliteSaver.fromConnString(join(newDirectory(), 'peer.db')))];
  const times = await inTurn(
    5,
    () => replay(app, chats),
    () => replay(peer, asOpenAi),
  );
  return [faster(`Append a turn of ${transcripts.name}`, 'LangGraph JS `updateState`, SQLite saver', times)];
}

async function replay(contender, chats) {
  const times = [];
  for (const turns of chats) {
    const chat = await contender.start();
    times.push(...(await timeEach(turns.length, (index) => chat.append(turns[index]))));
    await chat.end();
  }
  return mean(times);
}
