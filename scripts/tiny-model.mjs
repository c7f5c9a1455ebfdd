// node scripts/tiny-model.mjs FILE. Writes a one-layer llama with random weights, in GGUF 3, for llama-server to serve.
// Its tokens are bytes, its template is ChatML, and it answers in random lowercase letters.
import { writeFileSync } from 'node:fs';

const WIDTH = 64;
const HIDDEN = 128;
const ALIGNMENT = 32;
const SPECIAL_TOKENS = ['<unk>', '<s>', '</s>'];
const byteToken = (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`;
const TOKENS = [...SPECIAL_TOKENS, ...Array.from({ length: 256 }, byteToken)];
const TEMPLATE =
  '{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}' +
  '{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}';

const u32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value) => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const f32 = (value) => Buffer.from(Float32Array.of(value).buffer);
const string = (text) => Buffer.concat([u64(Buffer.byteLength(text)), Buffer.from(text)]);

// GGUF's numbers for the types of values, and llama.cpp's for the kinds of tokens.
const [UINT32, INT32, FLOAT32, STRING, ARRAY] = [4, 5, 6, 8, 9];
const [UNKNOWN, CONTROL, BYTE] = [2, 3, 6];
const ENCODE = { [UINT32]: u32, [INT32]: u32, [FLOAT32]: f32, [STRING]: string };

const METADATA = [
  ['general.architecture', STRING, 'llama'],
  ['llama.context_length', UINT32, 8192],
  ['llama.embedding_length', UINT32, WIDTH],
  ['llama.block_count', UINT32, 1],
  ['llama.feed_forward_length', UINT32, HIDDEN],
  ['llama.attention.head_count', UINT32, 2],
  ['llama.attention.head_count_kv', UINT32, 2],
  ['llama.attention.layer_norm_rms_epsilon', FLOAT32, 1e-5],
  ['tokenizer.ggml.model', STRING, 'llama'],
  ['tokenizer.ggml.tokens', STRING, TOKENS],
  ['tokenizer.ggml.scores', FLOAT32, TOKENS.map(() => 0)],
  ['tokenizer.ggml.token_type', INT32, TOKENS.map((_, index) => [UNKNOWN, CONTROL, CONTROL][index] ?? BYTE)],
  ['tokenizer.chat_template', STRING, TEMPLATE],
];

const SHAPES = Object.entries({
  token_embd: [WIDTH, TOKENS.length],
  output_norm: [WIDTH],
  output: [WIDTH, TOKENS.length],
  'blk.0.attn_norm': [WIDTH],
  'blk.0.attn_q': [WIDTH, WIDTH],
  'blk.0.attn_k': [WIDTH, WIDTH],
  'blk.0.attn_v': [WIDTH, WIDTH],
  'blk.0.attn_output': [WIDTH, WIDTH],
  'blk.0.ffn_norm': [WIDTH],
  'blk.0.ffn_gate': [WIDTH, HIDDEN],
  'blk.0.ffn_up': [WIDTH, HIDDEN],
  'blk.0.ffn_down': [HIDDEN, WIDTH],
});

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647 - 0.5;

const parts = [Buffer.from('GGUF'), u32(3), u64(SHAPES.length), u64(METADATA.length)];
for (const [key, type, value] of METADATA) {
  if (Array.isArray(value))
    parts.push(string(key), u32(ARRAY), u32(type), u64(value.length), ...value.map(ENCODE[type]));
  else parts.push(string(key), u32(type), ENCODE[type](value));
}
const tensors = [];
let offset = 0;
for (const [name, shape] of SHAPES) {
  parts.push(string(`${name}.weight`), u32(shape.length), ...shape.map(u64), u32(0), u64(offset));
  tensors.push(Buffer.from(weightsOf(name, shape).buffer));
  offset += tensors.at(-1).length;
}
const head = Buffer.concat(parts);
const padding = Buffer.alloc((ALIGNMENT - (head.length % ALIGNMENT)) % ALIGNMENT);
writeFileSync(process.argv[2], Buffer.concat([head, padding, ...tensors]));

function weightsOf(name, [columns, rows]) {
  if (rows === undefined) return new Float32Array(columns).fill(1);
  const isLetter = (row) => /[a-z]/.test(String.fromCharCode(row - SPECIAL_TOKENS.length));
  const weightAt = (_, index) => (name === 'output' && !isLetter(Math.floor(index / columns)) ? 0 : random());
  return Float32Array.from({ length: columns * rows }, weightAt);
}
