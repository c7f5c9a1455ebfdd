// A graph whose tool approval survives a kill:  node examples/adapters/langgraph.mjs ./data
import { tool } from '@langchain/core/tools';
import { Command, interrupt, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { ToolNode, toolsCondition } from '@langchain/langgraph/prebuilt';
import { createCheckpointer } from '@tansr/sdk/langgraph';
import { z } from 'zod';
import { startRefundModel } from './refund-model.mjs';
import { confirm, openHosts, QUESTION, refund } from './refund-shop.mjs';

const ROLES = { human: 'user', ai: 'assistant', tool: 'tool' };
const baseUrl = await startRefundModel();

/** An app would call a LangChain chat model here. */
async function model(state) {
  const messages = state.messages.map(({ type, content }) => ({ role: ROLES[type], content }));
  const response = await fetch(`${baseUrl}/chat/completions`, { method: 'POST', body: JSON.stringify({ messages }) });
  const { choices } = await response.json();
  return { messages: [{ content: '', ...choices[0].message }] };
}

const refundTool = tool(
  (args) => (interrupt(`refund ${JSON.stringify(args)}`).isApproved ? refund(args) : 'Declined.'),
  {
    name: 'refund',
    description: 'Refunds an order.',
    schema: z.object({ order: z.string() }),
  },
);

const hosts = openHosts();
const graph = new StateGraph(MessagesAnnotation)
  .addNode('model', model)
  .addNode('tools', new ToolNode([refundTool]))
  .addEdge(START, 'model')
  .addConditionalEdges('model', toolsCondition)
  .addEdge('tools', 'model')
  .compile({ checkpointer: createCheckpointer(hosts) });
const config = { configurable: { thread_id: 'refund', end_user_id: 'ada' }, durability: 'sync' };

// Starts the conversation, or goes on from wherever it was killed.
const { values } = await graph.getState(config);
let state = await graph.invoke(values.messages?.length ? null : { messages: QUESTION }, config);
const [waiting] = state.__interrupt__ ?? [];
if (waiting) state = await graph.invoke(new Command({ resume: { isApproved: await confirm(waiting.value) } }), config);
console.log(state.messages.at(-1).text);
console.log(`Shutdown: ${(await hosts.shutdown()).status}`);
