/** What providers say when they refuse a request. No status or code is common to them, so their words decide. */

const OVERFLOW = [
  /context[ _-]?(length|size|window|limit|overflow)|(exceed\w*|in) the (available )?context\b/,
  /(prompt|input|request|conversation|messages?|payload|entity|body)[ _](is |was |are )?too[ _](long|large|big)/,
  /(max|maximum|maximum allowed|maximum model|range of) (prompt|input|model|sequence)[ _]length|max_(model|seq)_len/,
  /(prompt|input|request|total|message)s?`?[ _](\w+ )?(tokens?|length|size)\b.{0,60}(exceed|too (long|large)|must be <)/,
  /(prompt|input|request) exceed\w* (the )?(max|model)|(?<!output |completion )tokens? limit|too many (\w+ )?tokens/,
  /reduce the length of|tokens_limit_reached|too many total text bytes|超长|超过.{0,10}长度/,
];

/** In the order in which they are tried. */
const WORDINGS = [
  ['unauthorized', [/api[ _]key (is )?(not valid|invalid|expired)|(incorrect|invalid) api[ _]key/]],
  ['context_length_exceeded', OVERFLOW],
  [
    'content_filtered',
    [
      /content[ _]?(filter|policy|management|moderation|exists risk)|data_?inspection_?failed/,
      /(inappropriate|prohibited|sensitive)[ _]content|(was|were) flagged|usage polic|safety system/,
    ],
  ],
  // OpenRouter says these with 404, as OpenAI does of an item that it has dropped, and llama.cpp with 500.
  [
    'invalid_request',
    [/(support \w+ input|(image|audio|file) input is not supported)|item with id\b.{0,120}not found/],
  ],
  ['not_found', [/model[^.]{0,100}(not[ _]found|does not exist)|(unknown|invalid|not a valid) model/]],
] as const;

export type WordedKind = (typeof WORDINGS)[number][0];

export function kindOfWords(words: string): WordedKind | undefined {
  const plain = words.toLowerCase();
  return WORDINGS.find(([, patterns]) => patterns.some((pattern) => pattern.test(plain)))?.[0];
}
