import { AIMessage } from '@langchain/core/messages';
import { MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { createCheckpointer } from '../../src/adapters/langgraph/index.js';
import { createHosts } from '../../src/extensions/index.js';
import { temporaryDirectory, testKey } from '../support/basics.js';

/** A handle and a checkpointer. `restart()` shuts them down, and gives new ones on the same data. */
export function app({ directory = temporaryDirectory(), endUserId, ...options } = {}) {
  const hosts = createHosts({ directory, key: testKey(), authorize: () => true, ...options });
  return {
    directory,
    hosts,
    checkpointer: createCheckpointer(hosts, { endUserId }),
    async restart() {
      await hosts[Symbol.asyncDispose]();
      return app({ directory, endUserId, ...options });
    },
  };
}

const echo = ({ messages }) => ({ messages: [new AIMessage(`re: ${messages.at(-1).text}`)] });

export const chat = (checkpointer, model = echo) =>
  new StateGraph(MessagesAnnotation).addNode('model', model).addEdge(START, 'model').compile({ checkpointer });

export const on = (thread_id, more) => ({ configurable: { thread_id, ...more } });
export const textsIn = ({ messages }) => messages.map((message) => message.text);
export const blocksIn = ({ messages }) => messages.flatMap(({ blocks }) => blocks);
