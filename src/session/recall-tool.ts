import { checkOptions, integer, invalidOption, nonEmptyText, required, type Rules } from '../input/options.js';
import type { Block, Message } from '../model/messages.js';
import type { Tool } from '../tools/tool.js';
import type { HostLink, Recalled } from './host-link.js';
import type { Plan } from './plan.js';

interface RecallArgs {
  readonly text: string;
  readonly skip?: number;
}

const NAME = 'Recall';
const MOST_PASSAGES = 10;
const argRules: Rules<RecallArgs> = { text: required(nonEmptyText), skip: integer(0) };

/** No argument names a session: it reads through `links`, which reach only this one's archive. */
export function createRecallTool({ call, hosts }: Plan, links: () => readonly HostLink[]): Tool {
  if (!hosts.some(({ kind }) => kind === 'archive'))
    throw invalidOption(
      `${call}.tools.builtin`,
      "has 'Recall', which needs an archive host. Give one, or leave it out",
    );
  return {
    name: NAME,
    description:
      'Searches the earlier turns of this conversation, also those that you can no longer see, for an exact text, ' +
      `ignoring case. Gives up to ${MOST_PASSAGES} passages, the latest first.`,
    inputSchema: {
      type: 'object',
      properties: {
        text: { type: 'string', description: 'A word or a few, as they were written.' },
        skip: { type: 'integer', description: 'How many of the latest passages to leave out.' },
      },
      required: ['text'],
      additionalProperties: false,
    },
    readOnly: true,

    async run(args, { signal }) {
      checkOptions(NAME, args, argRules);
      const { text, skip = 0 } = args as RecallArgs;
      const latest: Recalled[] = [];
      let count = 0;
      for (const link of links()) {
        await link.recall?.({ text, view: modelsView(), signal }, (passage) => {
          count += 1;
          if (latest.push(passage) > skip + MOST_PASSAGES) latest.shift();
        });
      }
      const shown = latest.reverse().slice(skip);
      const lines = shown.map(({ sequence, role, snippet }) => JSON.stringify({ record: sequence, role, snippet }));
      return { content: [`Found ${count}, showing ${shown.length}.`, ...lines].join('\n') };
    },
  };
}

/** Without what the app keeps beside a message, which no model is sent, and without this tool's own calls and answers. */
function modelsView(): (message: Message) => Message {
  const ownCalls = new Set<string>();
  const shown = ({ providerOptions: _options, ...block }: Block): Block[] => {
    if (block.t === 'opaque') return [];
    if (block.t === 'tool_call' && block.name === NAME) {
      ownCalls.add(block.id);
      return [];
    }
    if (block.t !== 'tool_result') return [block];
    if (ownCalls.delete(block.callId)) return [];
    return [typeof block.content === 'string' ? block : ({ ...block, content: block.content.flatMap(shown) } as Block)];
  };
  return ({ role, blocks }) => ({ role, blocks: blocks.flatMap(shown) });
}
