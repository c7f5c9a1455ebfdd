import { isUtf8 } from 'node:buffer';
import { types } from 'node:util';
import { isDeltaSnapshot } from '@langchain/langgraph-checkpoint';
import { TansrSdkError, type Json } from '../../index.js';
import { isPlain, isRecord, isSameData, Tag, type Packed } from './format.js';
import { asMessage, type MessageLike } from './message-like.js';
import type { Tables } from './tables.js';

/** Where LangGraph's own graphs keep their messages, and so take a bare string for one. */
const MESSAGES_KEY = 'messages';
/** Keys that LangChain and LangGraph read. As names, they outlast the redaction of a word such as "call" or "max". */
const OWN_KEYS = new Set(
  `messages id type role name content text args value node thinking reasoning signature url image_url data source
  mimeType mime_type media_type source_type tool_calls function arguments input index output_version`.split(/\s+/),
);
/** Fields in which a provider puts a word or a cipher of its own. */
const WORD_FIELD = /^(?:type|role|status|output_version)$/;
const CIPHER_FIELD = /signature|encrypted/i;
const WORD = /^[a-z][a-z\d_-]*$/;
const CIPHER = /^[\w+/=-]{32,}$/;
/** LangGraph gives a message a UUID, and an interrupt a hash. */
const MESSAGE_ID = /[\da-f]{8}-[\da-f-]{27}$/;
const INTERRUPT_ID = /^[\da-f]{32}$/;
const LONE_SURROGATE = /(\p{Surrogate})/u;

/** Turns one value into JSON, keeping what LangGraph's serializer keeps, and adds its parts to the tables. */
export class Packer {
  readonly #tables: Tables;
  /** Inside a message, what its blocks hold. */
  readonly #held: readonly Json[] | undefined;
  /** Whether it is in a part of a message that the provider has shaped, and not the app. */
  #isProviders = false;
  readonly #ancestors = new Set<unknown>();

  constructor(tables: Tables, held?: readonly Json[]) {
    this.#tables = tables;
    this.#held = held;
  }

  /** `key` is its channel or field. */
  pack(value: unknown, key?: string): Packed {
    return this.#pack(value, key === MESSAGES_KEY && !Array.isArray(value), undefined, key === MESSAGES_KEY);
  }

  packForm({ className, value }: MessageLike): Packed {
    if (typeof value === 'string') return this.pack(value);
    if (className === undefined && Array.isArray(value)) return this.#list(value, false);
    this.#ancestors.add(value);
    return this.fields(value as object, (field, key) => {
      this.#isProviders = key !== 'artifact';
      const isId = key === 'id' && typeof field === 'string' && MESSAGE_ID.test(field);
      return isId ? this.structure(field) : this.#field(field, key, value as object);
    });
  }

  /** LangGraph's bookkeeping, whose keys and strings are all names. */
  structure(value: unknown): Packed {
    if (typeof value === 'string') return [Tag.name, this.#tables.names.numberOf(value)];
    if (typeof value === 'number' && Number.isFinite(value)) return value;
    if (Array.isArray(value)) return [Tag.list, ...value.map((item) => this.structure(item))];
    return isPlain(value) ? this.fields(value, (field) => this.structure(field)) : this.pack(value);
  }

  /** An object whose keys are all names. */
  fields(value: object, packField: (field: unknown, key: string) => Packed): Packed {
    const { names } = this.#tables;
    const packed: [number, ...Packed[]] = [Tag.object];
    for (const key of Object.keys(value)) packed.push(names.numberOf(key), packField(Reflect.get(value, key), key));
    return packed;
  }

  #pack(value: unknown, isExpected: boolean, taken?: Set<number | null>, holdsMessages = false): Packed {
    if (value === undefined) return [Tag.undefined];
    if (value === null || typeof value === 'boolean') return value;
    if (typeof value === 'number') return Number.isFinite(value) ? this.#literal(value) : null;
    if (typeof value === 'bigint') {
      throw new TansrSdkError('invalid_options', 'The state holds a BigInt, which JSON cannot. Make it a string.');
    }
    if (isDropped(value)) return null;

    const held = this.#held?.findIndex((it) => isSameData(it, value)) ?? -1;
    if (held >= 0) return [Tag.held, held];
    const message = this.#held ? undefined : asMessage(value, isExpected);
    if (message) return [Tag.message, this.#tables.messages.numberOf(message, taken)];
    if (typeof value === 'string') return this.#text(value);

    if (this.#ancestors.has(value)) return this.structure('[Circular]');
    this.#ancestors.add(value);
    const packed = Array.isArray(value)
      ? this.#list(value, holdsMessages)
      : this.#tables.values.share(this.#object(value as Record<string, unknown>));
    this.#ancestors.delete(value);
    return packed;
  }

  #list(items: readonly unknown[], holdsMessages: boolean): Packed {
    const taken = new Set<number | null>();
    return this.#tables.values.shareList(Array.from(items, (item) => this.#pack(item, holdsMessages, taken)));
  }

  #object(value: Record<string, unknown>): Packed {
    if (types.isUint8Array(value)) return this.#bytes(Buffer.from(value));
    if (types.isSet(value)) return [Tag.set, this.pack([...value])];
    if (types.isMap(value)) return [Tag.map, this.pack([...value])];
    if (types.isRegExp(value)) return [Tag.regExp, this.pack(value.source), this.structure(value.flags)];
    if (isDeltaSnapshot(value)) return [Tag.deltaSnapshot, this.pack(value.value)];
    if (value.lg_name === 'Send') {
      const { node, args, timeout } = value;
      const send = { node, args, ...(timeout !== undefined && { timeout }) };
      return this.fields(send, (field, key) => (key === 'node' ? this.structure(field) : this.pack(field)));
    }
    if (typeof value.toJSON === 'function') {
      const json: unknown = value.toJSON();
      const isLangChains = 'lc_serializable' in value && isRecord(json) && json.type === 'constructor';
      return isLangChains ? [Tag.serializable, this.#serialized(json)] : this.pack(json);
    }
    if (types.isNativeError(value)) return [Tag.error, this.pack(value.message)];
    const packed: [number, ...Packed[]] = [Tag.object];
    for (const [key, field] of Object.entries(value)) {
      if (isDropped(field)) continue;
      packed.push(
        OWN_KEYS.has(key) ? this.#tables.names.numberOf(key) : this.#text(key),
        this.#field(field, key, value),
      );
    }
    return packed;
  }

  #field(value: unknown, key: string, parent: object): Packed {
    return typeof value === 'string' && this.#isName(value, key, parent)
      ? this.structure(value)
      : this.pack(value, key);
  }

  #isName(text: string, key: string, parent: object): boolean {
    if (!this.#isProviders) return key === 'id' && 'value' in parent && INTERRUPT_ID.test(text);
    if (WORD_FIELD.test(key)) return WORD.test(text);
    // A signature that a block holds must go when the thinking is redacted.
    return CIPHER_FIELD.test(key) && CIPHER.test(text) && !this.#held?.includes(text);
  }

  #text(text: string): Packed {
    if (text.isWellFormed()) return this.#literal(text);
    const pieces = text.split(LONE_SURROGATE);
    return [Tag.brokenText, ...pieces.map((piece, at) => (at % 2 ? piece.charCodeAt(0) : this.#literal(piece)))];
  }

  /** As text, in which `search` and `redact` can find what the bytes spell. */
  #bytes(bytes: Buffer): Packed {
    const isText = isUtf8(bytes);
    return [Tag.bytes, this.#literal(bytes.toString(isText ? 'utf8' : 'latin1')), isText];
  }

  #literal(value: string | number): Packed {
    return [Tag.literal, this.#tables.literals.numberOf(value)];
  }

  #serialized(json: object): Packed {
    return this.fields(json, (field, key) => (key === 'kwargs' ? this.pack(field) : this.structure(field)));
  }
}

function isDropped(value: unknown): boolean {
  return typeof value === 'function' || typeof value === 'symbol';
}
