// An agent whose tool approval survives a kill:  node examples/adapters/openai-agents.mjs ./data
import { Agent, OpenAIProvider, run, setTracingDisabled, tool } from '@openai/agents';
import { createAgentsSession } from '@tansr/sdk/openai-agents';
import { z } from 'zod';
import { startRefundModel } from './refund-model.mjs';
import { confirm, openHosts, QUESTION, refund } from './refund-shop.mjs';

setTracingDisabled(true); // Or traces go to OpenAI.
const provider = new OpenAIProvider({ baseURL: await startRefundModel(), apiKey: 'none', useResponses: false });
const parameters = z.object({ order: z.string() });
const agent = new Agent({
  name: 'Shop',
  model: await provider.getModel('refunds'),
  tools: [tool({ name: 'refund', description: 'Refunds an order.', parameters, needsApproval: true, execute: refund })],
});

const hosts = openHosts();
const session = createAgentsSession(hosts, { sessionId: 'refund', endUserId: 'ada' });

async function go(input) {
  const result = await run(agent, input, { session });
  if (result.interruptions.length > 0) await session.saveRunState(result.state);
}

if ((await session.getItems()).length === 0) await go(QUESTION);
const [waiting] = (await session.loadRunState(agent))?.getInterruptions() ?? [];
if (waiting) {
  const isApproved = await confirm(`${waiting.name} ${waiting.arguments}`);
  // Someone else may have answered meanwhile, and then there is nothing to take.
  const state = await session.takeRunState(agent);
  if (state) {
    for (const call of state.getInterruptions()) {
      if (isApproved) state.approve(call);
      else state.reject(call);
    }
    await go(state);
  }
}
const [last] = await session.getItems(1);
console.log(last.content[0].text);
console.log(`Shutdown: ${(await hosts.shutdown()).status}`);
