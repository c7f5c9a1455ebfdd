import * as fc from 'fast-check';

/** Conversations in other libraries' formats. Whatever a person or a model said holds `SAID`, to be counted. */
export const SAID = 'c2FpZCBv';

const { constant, constantFrom, oneof, boolean } = fc;
const some = (item, maxLength = 3) => fc.array(item, { maxLength });
const shape = (required, optional = {}) =>
  fc.record({ ...required, ...optional }, { requiredKeys: Object.keys(required), noNullPrototype: true });
const typed = (type, required = {}, optional = {}) => shape({ type: constant(type), ...required }, optional);

const word = constantFrom('a', 'b', 'text', '');
const id = constantFrom('c1', 'c2', 'c3');
const name = constantFrom('look', 'find');
const text = oneof(
  word,
  fc.string({ unit: 'grapheme', maxLength: 4 }).map((it) => SAID + it),
);
const stored = (value) => JSON.parse(JSON.stringify(value));
const json = oneof(fc.jsonValue({ maxDepth: 2 }).map(stored), shape({ z: text, a: some(shape({ y: word, b: word })) }));
const options = fc.dictionary(
  constantFrom('openai', 'anthropic', 'google'),
  shape({}, { signature: word, n: constant(null) }),
  {
    noNullPrototype: true,
  },
);
const base64 = constant(`${SAID}AAAA`);
const mediaType = constantFrom('image/png', 'application/pdf', 'text/plain');
const dataUrl = mediaType.map((it) => `data:${it};base64,${SAID}AAAA`);
const address = constant('https://example.com/a.png');
const url = oneof(dataUrl, address).map((it) => new URL(it));
const bytes = base64.map((it) => Buffer.from(it, 'base64')).chain((it) => constantFrom(it, new Uint8Array(it)));

const part = (type, required, optional) => typed(type, required, { providerOptions: options, ...optional });
const tagged = oneof(
  typed('data', { data: oneof(base64, bytes) }),
  typed('url', { url }),
  typed('text', { text }),
  typed('reference', { reference: shape({ openai: id }) }),
);
const content = oneof(base64, dataUrl, address, url, bytes);
const textPart = part('text', { text });
const filePart = part(
  'file',
  { data: oneof(content, tagged), mediaType: oneof(mediaType, constant('image')) },
  { filename: word },
);
const output = oneof(
  part('text', { value: text }),
  part('error-text', { value: text }),
  part('json', { value: json }),
  part('error-json', { value: json }),
  part('execution-denied', {}, { reason: text }),
  typed('content', {
    value: some(
      oneof(
        textPart,
        part('file', { data: tagged, mediaType }, { filename: word }),
        ...['media', 'image-data', 'file-data'].map((type) => part(type, { data: base64, mediaType })),
        ...['image-url', 'file-url'].map((type) => part(type, { url: address })),
        ...['file-id', 'image-file-id'].map((type) => part(type, { fileId: id })),
        part('custom'),
      ),
    ),
  }),
);
const resultPart = part('tool-result', { toolCallId: id, toolName: name, output });
const message = (role, parts) =>
  shape({ role: constant(role), content: parts }, { providerOptions: options, summary: boolean() });

/** Any list that the types of `ai` 6 or 7 allow, with one message at least that is no system message. */
export const modelMessages = some(
  oneof(
    message('system', text),
    message('user', oneof(text, some(oneof(textPart, filePart, part('image', { image: content }, { mediaType }))))),
    message(
      'assistant',
      oneof(
        text,
        some(
          oneof(
            textPart,
            filePart,
            resultPart,
            part('reasoning', { text }),
            part('reasoning-file', { data: content, mediaType }),
            part('custom', { kind: constant('openai.compaction') }),
            part('tool-call', { toolCallId: id, toolName: name }, { input: json, providerExecuted: boolean() }),
            typed('tool-approval-request', { approvalId: id, toolCallId: id }, { isAutomatic: boolean() }),
          ),
        ),
      ),
    ),
    message(
      'tool',
      some(
        oneof(resultPart, typed('tool-approval-response', { approvalId: id, approved: boolean() }, { reason: text })),
      ),
    ),
  ),
  6,
).filter((list) => list.some(({ role }) => role !== 'system'));

const uiText = (type) => typed(type, { text }, { state: constantFrom('streaming', 'done'), providerMetadata: options });
const uiFile = typed(
  'file',
  { mediaType, url: oneof(dataUrl, address) },
  { filename: word, providerMetadata: options },
);
const approval = (approved) => shape({ id, approved: constant(approved) });
const uiTool = fc
  .tuple(
    oneof(typed('tool-look'), typed('dynamic-tool', { toolName: name })),
    shape({ toolCallId: id }, { callProviderMetadata: options, providerExecuted: boolean(), title: word }),
    oneof(
      shape({ state: constant('input-streaming') }, { input: json }),
      shape({ state: constant('input-available'), input: json }),
      shape({ state: constant('approval-requested'), input: json, approval: shape({ id }) }),
      shape({ state: constant('approval-responded'), input: json, approval: approval(true) }),
      shape({ state: constant('output-available'), input: json }, { output: json, preliminary: boolean() }),
      shape({ state: constant('output-error'), errorText: text }, { input: json }),
      shape({ state: constant('output-denied'), input: json, approval: approval(false) }),
    ),
  )
  .map((pieces) => Object.assign({}, ...pieces));
const uiMessage = (role, parts) => shape({ id, role: constant(role), parts }, { metadata: json });
const uiData = typed('data-weather', { data: json }, { id });

export const uiMessages = some(
  oneof(
    uiMessage('system', some(uiText('text'))),
    uiMessage('user', some(oneof(uiText('text'), uiFile, uiData))),
    uiMessage(
      'assistant',
      some(
        oneof(
          uiText('text'),
          uiText('reasoning'),
          uiFile,
          uiData,
          uiTool,
          uiTool,
          typed('step-start'),
          typed('source-url', { sourceId: id, url: address }),
        ),
        8,
      ),
    ),
  ),
  5,
);

const item = (type, required, optional) =>
  typed(type, required, { id, status: constant('completed'), providerData: options, ...optional });
const inputPart = oneof(
  typed('input_text', { text }),
  typed('input_image', {}, { image_url: oneof(dataUrl, address), detail: constant('low') }),
  typed('input_image', { image: oneof(dataUrl, base64, shape({ id })) }),
  typed('input_file', { file_data: dataUrl }, { filename: word }),
  typed('input_file', { file: oneof(dataUrl, shape({ url: address })) }, { filename: word }),
);
const argumentsText = oneof(
  json.map((it) => JSON.stringify(it)),
  json.map((it) => JSON.stringify(it, null, 2)),
  constantFrom('', '{"cut', `{"z": "${SAID}", "a": [1, 2]}`, '{ "odd" :1}'),
);
const agentsOutput = oneof(
  typed('text', { text }),
  typed('image', {
    image: oneof(dataUrl, shape({ data: oneof(base64, bytes) }, { mediaType }), shape({ url: address })),
  }),
  typed('file', { file: shape({ data: oneof(base64, bytes), mediaType, filename: word }) }),
);

/** Items of the Responses API and of `@openai/agents`, mixed. */
export const responsesItems = some(
  oneof(
    shape(
      { role: constantFrom('system', 'developer', 'user'), content: oneof(text, some(inputPart)) },
      { type: constant('message') },
    ),
    item(
      'message',
      {
        role: constant('assistant'),
        content: some(
          oneof(typed('output_text', { text }, { annotations: some(word) }), typed('refusal', { refusal: text })),
        ),
      },
      { phase: constant('commentary') },
    ),
    item('reasoning', { summary: some(typed('summary_text', { text })) }, { encrypted_content: word }),
    item(
      'reasoning',
      { content: some(typed('input_text', { text })) },
      { rawContent: some(typed('reasoning_text', { text })) },
    ),
    item('function_call', { call_id: id, name, arguments: argumentsText }),
    item('function_call', { callId: id, name, arguments: argumentsText }),
    item('function_call_output', { call_id: id, output: oneof(text, some(inputPart)) }),
    item('function_call_result', { callId: id, name, output: oneof(text, agentsOutput, some(inputPart)) }),
    item('web_search_call', { action: json }),
    item('computer_call_output', { call_id: id, output: json }),
    shape({ id }),
  ),
  8,
);

/** What a store gives back that keeps no order of keys, as `jsonb` does not. */
export function withSortedKeys(value) {
  const sort = (_key, it) =>
    it && typeof it === 'object' && !Array.isArray(it)
      ? Object.fromEntries(Object.entries(it).sort(([a], [b]) => a.length - b.length || (a < b ? 1 : -1)))
      : it;
  return JSON.parse(JSON.stringify(value, sort));
}

export const replyParts = { text, json, options, mediaType };
