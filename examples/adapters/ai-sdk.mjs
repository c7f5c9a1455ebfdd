// A useChat app whose tool approval survives a kill, on ai 6 or 7:  node examples/adapters/ai-sdk.mjs ./data
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { createChatStore } from '@tansr/sdk/ai-sdk';
import {
  AbstractChat,
  convertToModelMessages,
  createUIMessageStreamResponse,
  DefaultChatTransport,
  stepCountIs,
  streamText,
  tool,
} from 'ai';
import { z } from 'zod';
import { startRefundModel } from './refund-model.mjs';
import { confirm, openHosts, QUESTION, refund } from './refund-shop.mjs';

const hosts = openHosts();
const chats = createChatStore(hosts);
const endUserId = 'ada'; // From your sign-in, and never from the request's body.
const model = createOpenAICompatible({ name: 'loopback', baseURL: await startRefundModel() })('refunds');
const tools = { refund: tool({ inputSchema: z.object({ order: z.string() }), needsApproval: true, execute: refund }) };

/** The route, as in `app/api/chat/route.ts`. */
async function POST(request) {
  const { id, messages, trigger, messageId } = await request.json();
  const stream = await chats.stream({ sessionId: id, endUserId, messages, trigger, messageId }, async (saved) =>
    streamText({
      model,
      tools,
      messages: await convertToModelMessages(saved, { ignoreIncompleteToolCalls: true }),
      stopWhen: stepCountIs(5),
      abortSignal: request.signal,
    }).toUIMessageStream(),
  );
  return createUIMessageStreamResponse({ stream });
}

// The page: the class behind `useChat`, with a plain object for React's state.
const state = {
  status: 'ready',
  messages: await chats.load({ sessionId: 'refund', endUserId }),
  pushMessage: (message) => (state.messages = [...state.messages, message]),
  popMessage: () => state.messages.pop(),
  replaceMessage: (index, message) => (state.messages = state.messages.with(index, message)),
  snapshot: structuredClone,
};
const transport = new DefaultChatTransport({
  api: 'http://localhost/api/chat',
  fetch: (url, init) => POST(new Request(url, init)),
});
const chat = new AbstractChat({ id: 'refund', state, transport });

if (chat.messages.length === 0) await chat.sendMessage({ text: QUESTION });
const waiting = chat.lastMessage.parts.find((part) => part.state === 'approval-requested');
if (waiting) {
  const approved = await confirm(`${waiting.type} ${JSON.stringify(waiting.input)}`);
  await chat.addToolApprovalResponse({ id: waiting.approval.id, approved });
  await chat.sendMessage();
}
if (chat.error) throw chat.error;
console.log(chat.lastMessage.parts.at(-1).text);
console.log(`Shutdown: ${(await hosts.shutdown()).status}`);
