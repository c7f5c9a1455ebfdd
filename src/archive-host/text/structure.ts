// Provider options and opaque payloads mix what people wrote with what programs need in order to read it back. No
// schema tells them apart, so these rules do. What they call structure is neither found nor redacted.

const WORDS = new Set(
  `type role state status kind id name text content parts data value values input output args arguments result error
  metadata message messages user assistant system tool human ai json file image url title source reasoning thinking
  summary index step version provider model ui rest opens list item items request adjustments refused prompt media
  fields details options kwargs lc constructor log agents runState transaction context usage`.split(/\s+/),
);
const FIELD_NAME = /^[a-z_$][a-z_$.:-]*\d{0,3}$/i;
const TAG_FIELD = /^(?:type|role|state|status|kind|provider|refused|toolName|media_?type|mime_?type)$/i;
const LINK_FIELD = /^\w*(?:call|use|item|approval|operation|parent|response)_?id$/i;
const TOKEN_FIELD = /^id$|signature|encrypted|redactedData/i;
const TOKEN = /^[\w.:+/=-]+$/;
const DATA_FIELD = /^(?:metadata|data|context|input|rawInput|output|args|arguments|result|value)$/;
/** Of `providerOptions.tansr`: paths, positions and names of ours, and never any text. */
const BOOKKEEPING =
  /^(?:keyOrder|role|provider|follows|length|system(?:Before|After)\.length|\w+\.(?:holes|revive|list)|request\.(?:model|index|adjustments\.(?!text$)\w+))$/;

/**
 * - `app`: all of it is the app's, as a tool's arguments are.
 * - `format`: a library's own.
 * - `data`: the app's, within a format.
 * - `packed`: the app's, within lists of numbers that hold it together, as a LangGraph thread is stored.
 */
export type Region = 'app' | 'format' | 'data' | 'packed';

/** A shorter phrase would also be met in counts, positions and pieces of ids. */
export const SHORTEST_NUMBER: Readonly<Record<Region, number>> = { app: 1, data: 1, format: 4, packed: 9 };

export function regionOf(provider: string): Region {
  return provider === 'langgraph' ? 'packed' : 'format';
}

export function regionBelow(region: Region, key: string, field: unknown): Region {
  const isData = region === 'packed' ? typeof field === 'number' : region === 'format' && DATA_FIELD.test(key);
  return isData ? 'data' : region;
}

/** `isWhole`: the key may be the very phrase, and not merely contain it. */
export function isFieldName(region: Region, key: string, isWhole: boolean): boolean {
  if (region === 'app') return false;
  const isKnown = WORDS.has(key) || TAG_FIELD.test(key) || LINK_FIELD.test(key);
  return isKnown || (region === 'format' && !isWhole && FIELD_NAME.test(key));
}

export function isStructuralValue(region: Region, key: string, value: string, isWhole: boolean): boolean {
  if (region === 'app') return false;
  if (TAG_FIELD.test(key)) {
    const isTag = region === 'format' || (key === 'type' && !isWhole);
    return WORDS.has(value) || (isTag && /^[a-z]/.test(value) && TOKEN.test(value));
  }
  const isTokenField = LINK_FIELD.test(key) || (region === 'format' && TOKEN_FIELD.test(key));
  return isTokenField && !isWhole && TOKEN.test(value);
}

/** `path` is dotted, starts below `providerOptions.tansr`, and leaves out positions in lists. */
export function isBookkeeping(path: string): boolean {
  return BOOKKEEPING.test(path);
}
