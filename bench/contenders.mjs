import { randomBytes, randomUUID } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { AIMessage, HumanMessage } from '@langchain/core/messages';
import { END, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { createHosts } from '../dist/extensions/index.js';
import { scriptedModel } from '../dist/testing/index.js';
import { newDirectory, textOf } from './measure.mjs';

export const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));

export const messagesOf = (count) =>
  Array.from({ length: count }, (_, index) => ({
    role: index % 2 ? 'assistant' : 'user',
    blocks: [{ t: 'text', text: `Größe, 大小 and "size"\n${textOf(400)}` }],
  }));

export const key = { id: 'bench', bytes: randomBytes(32) };

/** A sealed store and both hosts, on files or on `storage`. A turn ends when its drain says `completed`. */
export function ours({ storage, authorize, script = () => textOf(1024) } = {}) {
  const root = newDirectory();
  const hosts = createHosts({ ...(storage ? { storage } : { directory: root }), key, authorize });
  const { store, archive, cache } = hosts;
  const client = scriptedModel(script, { record: false });
  return {
    root,
    hosts,
    store,
    archive,
    cache,
    client,
    async start(settings) {
      const session = await hosts.open({ session: { client, ...settings } });
      return {
        session,
        turn(prompt = textOf(1024)) {
          session.send(prompt);
          return completed(session.drain());
        },
        append: (messages) => session.append(messages).then(() => completed(session.drain())),
        end: () => completed(session.closeAsync()),
      };
    },
  };
}

export async function completed(draining) {
  const receipt = await draining;
  if (receipt.status !== 'completed') throw new Error(`A receipt said ${JSON.stringify(receipt)}`);
}

/** The smallest LangGraph chat, with its defaults, on the given saver. */
export function langGraph(checkpointer) {
  const graph = new StateGraph(MessagesAnnotation)
    .addNode('model', () => ({ messages: [new AIMessage(textOf(1024))] }))
    .addEdge(START, 'model')
    .addEdge('model', END)
    .compile({ checkpointer });
  return {
    async start(threadId = randomUUID()) {
      const config = { configurable: { thread_id: threadId } };
      return {
        turn: () => graph.invoke({ messages: [new HumanMessage(textOf(1024))] }, config),
        append: (messages) => graph.updateState(config, { messages }, 'model'),
        end() {},
      };
    },
  };
}
