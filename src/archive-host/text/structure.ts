// Provider options and opaque payloads mix what people wrote with what programs need in order to read it back. No
// schema tells them apart, so these rules do. What they call structure is neither found nor redacted.

const WORDS = new Set(
  `type role state status kind id name text content parts data value values input output args arguments result error
  metadata message messages user assistant system tool human ai json file image url title source reasoning thinking
  summary index step version provider model ui rest opens list item items request adjustments refused prompt media
  fields details options kwargs lc constructor parents writes checkpoint`.split(/\s+/),
);
const FIELD_NAME = /^[a-z_$][a-z_$.:-]*\d{0,3}$/i;
const TAG_FIELD = /^(?:t|type|role|state|status|kind|provider|refused|toolName|mediaType|media_type|mime_?type)$/i;
const ID_FIELD = /^(?:id|\w*(?:call|use|item|approval|checkpoint|parent|task|response)_?id)$/i;
const CIPHER_FIELD = /signature|encrypted|redactedData/i;
const DATA_FIELD = /^(?:metadata|data|input|rawInput|output|args|arguments|result|value)$/;
/** Of `providerOptions.tansr`: paths, positions and names of ours, and never any text. */
const BOOKKEEPING =
  /^(?:keyOrder|role|provider|system(?:Before|After)\.length|\w+\.(?:holes|revive|list)|request\.(?:model|index|adjustments\.(?!text$)\w+))$/;

/** `app`: all of it is the app's, as a tool's arguments are. `data`: the app's, within a `format` of a library's. */
export type Region = 'app' | 'data' | 'format';

export function regionBelow(region: Region, key: string): Region {
  return region === 'format' && DATA_FIELD.test(key) ? 'data' : region;
}

/** `isWhole`: the key is the very text that is looked for. */
export function isFieldName(region: Region, key: string, isWhole: boolean): boolean {
  if (region === 'app') return false;
  const isKnown = WORDS.has(key) || TAG_FIELD.test(key) || ID_FIELD.test(key);
  return isKnown || (region === 'format' && !isWhole && FIELD_NAME.test(key));
}

export function isStructuralValue(region: Region, key: string, value: string): boolean {
  if (region === 'app' || /\s/.test(value)) return false;
  if (region === 'data') return TAG_FIELD.test(key) && WORDS.has(value);
  return TAG_FIELD.test(key) || ID_FIELD.test(key) || CIPHER_FIELD.test(key);
}

/** `path` is dotted, starts below `providerOptions.tansr`, and leaves out positions in lists. */
export function isBookkeeping(path: string): boolean {
  return BOOKKEEPING.test(path);
}
