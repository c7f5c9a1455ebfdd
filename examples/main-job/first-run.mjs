// The app's first process: it has the conversations, and ends in order.
import assert from 'node:assert/strict';
import { chooseModel, report, startApp } from './app.mjs';
import { readTranscripts, turnsOf } from './transcripts.mjs';

const [root, file] = process.argv.slice(2);
const hosts = startApp(root, process.env.DEMO_KEY);

const transcripts = readTranscripts(file);
let turnCount = 0;
for (const { sessionId, system, messages } of transcripts) {
  const session = await hosts.open({ sessionId, endUserId: 'ada', session: { meta: { systemPrompt: system } } });
  for (const turn of turnsOf(messages)) {
    await session.append(turn);
    turnCount += 1;
  }
  assert.equal((await session.closeAsync({ flushStore: true })).status, 'completed');
}
report('save', `${transcripts.length} transcripts, ${turnCount} turns, each session's receipt completed`);

const model = chooseModel();
const chat = await hosts.open({ sessionId: 'chat', session: model.source });
const { reason, finalText, error } = await chat.run('Say hello in a few words.');
if (error) throw error;
report('turn', `${reason} on ${model.name}: ${JSON.stringify(finalText)}`);
await hosts.cache.entries({ sessionId: 'chat' }).set('greeting', finalText);
const receipt = await chat.closeAsync({ flushStore: true });
report('receipt', JSON.stringify(receipt));
assert.equal(receipt.status, 'completed');

assert.equal((await hosts.shutdown()).status, 'completed');
