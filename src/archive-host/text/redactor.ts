import { isUtf8 } from 'node:buffer';
import { isRecord } from '../../input/options.js';
import type { Block, FileBlock, ImageBlock, Message, ProviderOptions } from '../../model/messages.js';
import type { SessionChanges } from '../../store/session-store.js';
import type { Phrase } from './phrase.js';
import { isBookkeeping, isFieldName, isStructuralValue, regionBelow, regionOf } from './structure.js';
import { SHORTEST_NUMBER, type Region } from './structure.js';

const DEFAULT_REPLACEMENT = '[redacted]';
const BINARY_MIME = /^(?:image\/(?!svg)|audio\/|video\/|font\/)|pdf|zip|officedocument|opendocument|msword/i;
/** A string is matched lazily, so that millions of escapes take no stack. */
const JSON_TOKEN = /".*?(?<!\\)(?:\\\\)*"(\s*:)?|-?\d[\d.eE+-]*/gs;

export function mayBeText(mime: string): boolean {
  return !BINARY_MIME.test(mime);
}

/**
 * Gives copies without a phrase, the same whatever the order of their keys. It alone says where text can lie: a search
 * is a redaction whose result is thrown away, so the two cannot disagree.
 */
export class Redactor {
  readonly phrase: Phrase;
  readonly #replacement: string;
  /** A character that the phrase lacks, so that nothing can form it again around this. */
  readonly #mark: string;
  #found: string[] = [];

  constructor(phrase: Phrase, replacement?: string) {
    this.phrase = phrase;
    let mark = '█'.charCodeAt(0);
    while (phrase.text.includes(String.fromCharCode(mark))) mark += 1;
    this.#mark = String.fromCharCode(mark);
    this.#replacement = replacement ?? (phrase.isIn(DEFAULT_REPLACEMENT) ? this.#mark : DEFAULT_REPLACEMENT);
  }

  /** The texts in which `redact` has met the phrase. */
  findings(redact: () => unknown): string[] {
    const found = (this.#found = []);
    redact();
    this.#found = [];
    return found;
  }

  message(message: Message): Message {
    this.#found.length = 0;
    return this.#annotated({ ...message, blocks: this.#blocks(message.blocks) });
  }

  /** The title and `meta`, whose stamp and whose name for the system prompt are ours. */
  details({ title, meta }: SessionChanges): SessionChanges {
    this.#found.length = 0;
    const { tansr, systemPrompt, ...own } = meta ?? {};
    return {
      ...(typeof title === 'string' && { title: this.#string(title) }),
      ...(meta && {
        meta: {
          ...this.#json(own, 'app'),
          ...(systemPrompt !== undefined && { systemPrompt: this.#json(systemPrompt, 'app') }),
          ...(tansr !== undefined && { tansr }),
        },
      }),
    };
  }

  bytes(bytes: Buffer): Buffer {
    // Latin-1 gives back any bytes as they were.
    const encoding = isUtf8(bytes) ? 'utf8' : bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf16le' : 'latin1';
    const text = bytes.toString(encoding);
    const redacted = this.#string(text);
    return redacted === text ? bytes : Buffer.from(redacted, encoding);
  }

  #blocks(blocks: readonly Block[]): Block[] {
    const redacted: Block[] = [];
    for (let start = 0, end = 1; start < blocks.length; start = end, end += 1) {
      const first = blocks[start] as Block;
      if (first.t !== 'text' && first.t !== 'thinking') {
        redacted.push(this.#annotated(this.#block(first)));
        continue;
      }
      // Neighbours are read as one text.
      while (blocks[end]?.t === first.t) end += 1;
      const run = blocks.slice(start, end) as (typeof first)[];
      const apart = run.map(({ text }) => this.#string(text));
      const texts = run.length > 1 ? this.#across(apart) : apart;
      for (const [index, block] of run.entries()) {
        const text = texts[index] as string;
        redacted.push(this.#annotated({ ...(text === block.text ? block : unsigned(block)), text }));
      }
    }
    return redacted;
  }

  #block(block: Block): Block {
    switch (block.t) {
      case 'tool_call':
        return { ...block, args: this.#json(block.args, 'app') };
      case 'tool_result': {
        const { content } = block;
        return {
          ...block,
          content: typeof content === 'string' ? this.#string(content) : this.#blocks(content),
        } as Block;
      }
      case 'opaque':
        return { ...block, payload: this.#json(block.payload, 'format') };
      case 'file':
        return this.#file(block.name === undefined ? block : { ...block, name: this.#string(block.name) });
      case 'image':
        return this.#file(block);
      default:
        return block;
    }
  }

  #file(block: ImageBlock | FileBlock): Block {
    if (!mayBeText(block.mime)) return block;
    const bytes = Buffer.from(block.data, 'base64');
    const redacted = this.bytes(bytes);
    return redacted === bytes ? block : { ...block, data: redacted.toString('base64') };
  }

  #annotated<Item extends { readonly providerOptions?: ProviderOptions }>(item: Item): Item {
    if (!item.providerOptions) return item;
    const byProvider = Object.entries(item.providerOptions).map(([provider, options]) => [
      provider,
      this.#json(options, regionOf(provider), '', provider === 'tansr' ? '' : undefined),
    ]);
    return { ...item, providerOptions: Object.fromEntries(byProvider) as ProviderOptions };
  }

  /** `key` is the one that `value` lies under. `path` is set within our own notes. */
  #json<Value>(value: Value, region: Region, key = '', path?: string): Value {
    if (typeof value === 'string')
      return (
        isStructuralValue(region, key, value, this.#isWhole(value))
          ? value
          : this.#string(value, region === 'packed' ? 'data' : region)
      ) as Value;
    if (typeof value === 'number') return (this.#number(String(value), region) ?? value) as Value;
    if (Array.isArray(value)) return value.map((item: unknown) => this.#json(item, region, key, path)) as Value;
    if (!isRecord(value)) return value;
    const names = this.#keys(Object.keys(value), path === '' ? undefined : region);
    const fields = Object.entries(value).map(([name, field]) => {
      const below = path === undefined ? undefined : path === '' ? name : `${path}.${name}`;
      if (below !== undefined && isBookkeeping(below)) return [name, field];
      return [names.get(name) ?? name, this.#json(field, regionBelow(region, name, field), name, below)];
    });
    return Object.fromEntries(fields) as Value;
  }

  /** The new names of those that change. Two never become one, which would lose a value. */
  #keys(keys: readonly string[], region: Region | undefined): Map<string, string> {
    const names = new Map<string, string>();
    const changing = region ? keys.filter((key) => this.phrase.isIn(key)).sort() : [];
    const taken = new Set(changing.length > 0 ? keys : []);
    for (const key of changing) {
      const redacted = this.#key(key, region as Region);
      if (redacted === key) continue;
      let name = redacted;
      for (let count = taken.size; taken.has(name); count += 1) {
        name = `${redacted}${this.#mark}${count}`;
        if (this.phrase.isIn(name)) name = redacted + this.#mark.repeat(count);
      }
      taken.add(name);
      names.set(key, name);
    }
    return names;
  }

  #key(key: string, region: Region): string {
    return isFieldName(region, key, this.#isWhole(key)) ? key : this.#plain(key);
  }

  #isWhole(word: string): boolean {
    return word.length <= this.phrase.text.length;
  }

  /** The string that takes the number's place, if it spells the phrase. */
  #number(digits: string, region: Region): string | undefined {
    const isCount = this.phrase.text.length < SHORTEST_NUMBER[region];
    return !isCount && this.phrase.isIn(digits) ? this.#plain(digits) : undefined;
  }

  /** A string that is JSON stays JSON, with its spacing and its long numbers, and is read through its escapes. */
  #string(text: string, region: Region = 'app'): string {
    if (!this.phrase.mayBeInJson(text)) return text;
    if (!isJson(text)) return this.#plain(text);
    const before = this.#found.length;
    let key = '';
    const redacted = text.replace(JSON_TOKEN, (token: string, colon: string | undefined) => {
      if (!token.startsWith('"')) {
        const spelled = this.#number(token, region);
        return spelled === undefined ? token : JSON.stringify(spelled);
      }
      const value = JSON.parse(colon ? token.slice(0, -colon.length) : token) as string;
      if (colon) key = value;
      const changed = colon ? this.#key(value, region) : this.#json(value, region, key);
      return changed === value ? token : JSON.stringify(changed) + (colon ?? '');
    });
    if (this.#found.length > before && this.phrase.isIn(text)) this.#found.splice(before, Infinity, text);
    // Only a phrase with JSON's own punctuation can reach over several tokens.
    return /["\\,:[\]{}]/.test(this.phrase.text) ? this.#plain(redacted) : redacted;
  }

  #plain(text: string): string {
    return this.#across([text])[0] as string;
  }

  #across(pieces: readonly string[]): readonly string[] {
    const whole = pieces.join('');
    if (!this.phrase.isIn(whole)) return pieces;
    this.#found.push(whole);
    return this.#replaced(this.#replaced(pieces, this.#replacement), this.#mark);
  }

  /** Each piece that has a share of the phrase gets `replacement` for it, so that none is left empty. */
  #replaced(pieces: readonly string[], replacement: string): string[] {
    const places = this.phrase.placesIn(pieces.join(''));
    let place = places.next();
    let offset = 0;
    return pieces.map((piece) => {
      let redacted = '';
      let kept = 0;
      while (piece !== '' && !place.done && place.value.start < offset + piece.length) {
        redacted += piece.slice(kept, Math.max(0, place.value.start - offset)) + replacement;
        kept = place.value.end - offset;
        if (kept > piece.length) break;
        place = places.next();
      }
      offset += piece.length;
      return redacted + piece.slice(kept);
    });
  }
}

/** A provider refuses changed thinking under its old signature, in which it may also have sealed the old text. */
function unsigned<Spoken extends Block>(block: Spoken): Spoken {
  if (block.t !== 'thinking') return block;
  const { signature: _signature, providerOptions, ...rest } = block;
  return { ...rest, ...(providerOptions?.tansr && { providerOptions: { tansr: providerOptions.tansr } }) } as Spoken;
}

function isJson(text: string): boolean {
  if (!/^\s*[[{"]/.test(text)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
