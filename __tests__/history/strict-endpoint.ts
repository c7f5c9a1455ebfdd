import { createHash } from 'node:crypto';
import { createAnthropic } from '@ai-sdk/anthropic';
import { callDelta, delta, modelEndpoint, refuse, stream, violationOf } from '../support/model-endpoint.js';

const PNG_START = Buffer.from('89504e470d0a1a0a0000000d49484452', 'hex');

/** The header of a PNG, which is all that these endpoints read, and padding. */
export function png(sizeBytes = 100, width = 10) {
  const bytes = Buffer.concat([PNG_START], sizeBytes);
  bytes.writeUInt32BE(width, 16);
  bytes.writeUInt32BE(10, 20);
  return { t: 'image', mime: 'image/png', data: bytes.toString('base64') };
}

export const svg = { t: 'image', mime: 'image/svg+xml', data: btoa('<svg/>') };
export const pdf = { t: 'file', mime: 'application/pdf', name: 'a.pdf', data: btoa('%PDF-1.7') };

const partsOf = (body) => body.messages.flatMap(({ content }) => (Array.isArray(content) ? content : []));
const callsOf = (body) => [
  ...body.messages.flatMap((it) => it.tool_calls ?? []).map(({ id, function: { name } }) => ({ id, name })),
  ...partsOf(body).filter(({ type }) => type === 'tool_use'),
];
const schemasOf = (body) => (body.tools ?? []).map((tool) => tool.input_schema ?? tool.function.parameters);
const imagesOf = (body) =>
  partsOf(body).flatMap(({ type, source, image_url }) => {
    if (type === 'image') return [{ mime: source.media_type, data: source.data }];
    const [, mime, data] = /^data:(.*?);base64,(.*)$/.exec(image_url?.url) ?? [];
    return mime ? [{ mime, data }] : [];
  });

/** Covers all that comes before message number `index`, as Claude's signatures do. */
function signatureAt({ system, tools, messages }, index) {
  const prefix = JSON.stringify([system, tools, messages.slice(0, index)], (key, value) =>
    key === 'cache_control' ? undefined : value,
  );
  return createHash('sha1').update(prefix).digest('base64');
}

/** Rules that providers are known to have. Each says whether a request of either route breaks it. */
export const RULES = {
  imageSize: (body) => imagesOf(body).some(({ data }) => data.length > 5 * 2 ** 20),
  smallImages: (body) => imagesOf(body).some(({ data }) => data.length > 1000),
  imageSide: (body) =>
    imagesOf(body).some(({ data }) => Buffer.from(data.slice(0, 32).padEnd(32, 'A'), 'base64').readUInt32BE(16) > 8000),
  imageType: (body) => imagesOf(body).some(({ mime, data }) => mime !== 'image/png' || !data.startsWith('iVBOR')),
  imageCount: (body) => imagesOf(body).length > 2,
  noImages: (body) => imagesOf(body).length > 0,
  noFiles: (body) => partsOf(body).some(({ type }) => type === 'file' || type === 'document'),
  toolNames: (body) => callsOf(body).some(({ name }) => !/^[\w-]{1,64}$/.test(name)),
  shortIds: (body) => callsOf(body).some(({ id }) => id.length > 40),
  nineCharacterIds: (body) => callsOf(body).some(({ id }) => !/^[a-zA-Z0-9]{9}$/.test(id)),
  uniqueIds: (body) => new Set(callsOf(body).map(({ id }) => id)).size < callsOf(body).length,
  callsNeedTools: (body) => !body.tools && callsOf(body).length > 0,
  userFirst: (body) => body.messages.find(({ role }) => role !== 'system').role !== 'user',
  noUserAfterTool: ({ messages }) =>
    messages.some(({ role }, at) => role === 'user' && messages[at - 1]?.role === 'tool'),
  noTextBesideResults: ({ messages }) =>
    messages.some(
      ({ content }) => Array.isArray(content) && new Set(content.map(({ type }) => type === 'tool_result')).size > 1,
    ),
  noEmptyResults: (body) =>
    [...body.messages, ...partsOf(body)].some((it) => (it.tool_call_id ?? it.tool_use_id) && !it.content),
  noReasoning: ({ messages }) => messages.some((it) => it.reasoning_content !== undefined),
  reasoningBesideCalls: ({ messages }) => messages.some((it) => it.tool_calls && !it.reasoning_content),
  boundSignatures: (body) =>
    body.messages.some(({ content }, at) =>
      [content].flat().some((part) => part?.type === 'thinking' && part.signature !== signatureAt(body, at)),
    ),
  objectSchemas: (body) => schemasOf(body).some((it) => it.type !== 'object' || !it.properties || it.anyOf || it.oneOf),
  plainSchemas: (body) => /"(\$ref|additionalProperties|const)"|"type":"array"}/.test(JSON.stringify(schemasOf(body))),
  fewMessages: ({ messages }) => messages.length > 12,
};

/** Why Anthropic would refuse `body` whatever the model, if it would. */
function violationOfMessages({ messages }) {
  const idsIn = (message, field) => (message?.content ?? []).flatMap((part) => part[field] ?? []);
  for (const [at, message] of messages.entries()) {
    if (message.content.length === 0 || message.content.some(({ text }) => text?.trim() === '')) return 'empty';
    if (message.content.some((part) => part.is_error && !part.content)) return 'an empty error';
    if (String(idsIn(message, 'tool_use_id')) !== String(idsIn(messages[at - 1], 'id'))) return 'unpaired';
  }
  return messages.at(-1).role === 'user' ? undefined : 'ends with the assistant';
}

/**
 * An endpoint that refuses, in words that name no cause, whatever breaks one of `rules` or holds `FORBIDDEN`.
 * `reply(request)` gives `{ text?, thinks?, call? }`. `options` are those of a session that uses it.
 */
export async function strictEndpoint({
  route = 'openai',
  rules = [],
  windowBytes = Infinity,
  isWindowFirst = true,
  reply = () => ({}),
} = {}) {
  const accepted = [];
  const { baseUrl, requests } = await modelEndpoint(
    (response, request) => {
      const { body, text } = request;
      const isBroken =
        (route === 'openai' ? violationOf : violationOfMessages)(body) || rules.some((name) => RULES[name](body));
      if (text.length > windowBytes && (isWindowFirst || !isBroken)) return refuse(response, 400, 'prompt is too long');
      if (isBroken) return refuse(response, 400, 'Bad request');
      if (text.includes('FORBIDDEN')) return refuse(response, 400, 'Blocked by the content filter');
      accepted.push(request);
      const answer = isSummaryRequest(request) ? { text: gistOf(text) } : { text: 'ok', ...reply(request) };
      stream(response, ...(route === 'openai' ? chunksOf(answer) : eventsOf(answer, body))).end();
    },
    () => undefined,
  );
  const options =
    route === 'openai'
      ? { baseUrl, token: 't' }
      : { model: createAnthropic({ baseURL: baseUrl, apiKey: 't' })('claude-sonnet-4-5') };
  return { options, requests, accepted };
}

export const isSummaryRequest = ({ body }) => JSON.stringify(body.messages.at(-1)).includes('Write a summary');

/** Keeps each `fact-N`, so that a test can tell what the summaries were shown. */
const gistOf = (text) => `Gist: ${[...new Set(text.match(/fact-\d+;/g))].join(' ')}`;

function chunksOf({ text, thinks, call }) {
  const said = call ? callDelta(0, call.id ?? 'call_1', call.name, '{}') : delta({ content: text });
  return [...(thinks ? [delta({ reasoning_content: 'hm' })] : []), said, delta({}, call ? 'tool_calls' : 'stop')];
}

function eventsOf({ text, thinks, call }, body) {
  const signature = signatureAt(body, body.messages.length);
  const thinking = [
    { type: 'thinking', thinking: '' },
    { type: 'thinking_delta', thinking: 'hm' },
    { type: 'signature_delta', signature },
  ];
  const said = call
    ? [{ type: 'tool_use', id: call.id ?? 'toolu_1', name: call.name, input: {} }]
    : [
        { type: 'text', text: '' },
        { type: 'text_delta', text },
      ];
  return [
    { type: 'message_start', message: { id: 'm', usage: { input_tokens: 1 } } },
    ...(thinks ? [thinking, said] : [said]).flatMap(([content_block, ...deltas], index) => [
      { type: 'content_block_start', index, content_block },
      ...deltas.map((it) => ({ type: 'content_block_delta', index, delta: it })),
      { type: 'content_block_stop', index },
    ]),
    { type: 'message_delta', delta: { stop_reason: call ? 'tool_use' : 'end_turn' }, usage: { output_tokens: 1 } },
    { type: 'message_stop' },
  ];
}
