import { DeltaSnapshot } from '@langchain/langgraph-checkpoint';
import { TansrSdkError, type Json } from '../../index.js';
import { isTagged, Tag, type Packed, type Tagged } from './format.js';
import { construct } from './message-like.js';
import type { StoredMessage } from './stored-messages.js';
import type { Tables } from './tables.js';

/** Makes a new value of a packed one. It shares nothing with the tables, so the app may change it. */
export class Unpacker {
  /** Whether it has left one of LangChain's classes as JSON, which only LangGraph's serializer can load. */
  hasSerialized = false;
  readonly #tables: Tables;

  constructor(tables: Tables) {
    this.#tables = tables;
  }

  unpack(packed: Packed | undefined, held: readonly Json[] = []): unknown {
    return isTagged(packed) ? this.#tagged(packed, held) : packed;
  }

  unpackForm({ form, held }: StoredMessage): unknown {
    return this.unpack(form, held);
  }

  #tagged(packed: Tagged, held: readonly Json[]): unknown {
    const { names, literals, values, messages } = this.#tables;
    const [tag, first] = packed;
    switch (tag) {
      case Tag.list:
      case Tag.longerList:
        return values.itemsOf(packed).map((item) => this.unpack(item, held));
      case Tag.value:
        return this.unpack(values.at(first), held);
      case Tag.message: {
        const message = messages.at(first);
        const value = this.unpackForm(message);
        return message.className === undefined ? value : construct(message.className, value);
      }
      case Tag.name:
        return names.at(first);
      case Tag.literal:
        return literals.at(first);
      case Tag.object:
        return this.#object(packed, held);
      case Tag.held: {
        const value = held[first as number];
        return typeof value === 'object' ? structuredClone(value) : value;
      }
      case Tag.undefined:
        return undefined;
      case Tag.brokenText:
        return packed
          .slice(1)
          .map((piece) => (typeof piece === 'number' ? String.fromCharCode(piece) : (this.unpack(piece) as string)))
          .join('');
      case Tag.bytes:
        return new Uint8Array(Buffer.from(this.unpack(first) as string, packed[2] ? 'utf8' : 'latin1'));
      case Tag.set:
        return new Set(this.unpack(first, held) as unknown[]);
      case Tag.map:
        return new Map(this.unpack(first, held) as [unknown, unknown][]);
      case Tag.regExp:
        return regExpOf(this.unpack(first, held) as string, this.unpack(packed[2]) as string);
      case Tag.error:
        return new Error(this.unpack(first, held) as string);
      case Tag.deltaSnapshot:
        return new DeltaSnapshot(this.unpack(first, held));
      case Tag.serializable:
        this.hasSerialized = true;
        return this.unpack(first, held);
      default:
        throw new TansrSdkError(
          'format_unsupported',
          'The thread holds a value of an unknown kind. Upgrade the library.',
        );
    }
  }

  #object(packed: Tagged, held: readonly Json[]): object {
    const object: Record<string, unknown> = {};
    for (let at = 1; at < packed.length; at += 2) {
      const stored = packed[at];
      let key = typeof stored === 'number' ? this.#tables.names.at(stored) : (this.unpack(stored) as string);
      // A redaction can make two keys alike, which must not lose a value.
      while (Object.hasOwn(object, key)) key += "'";
      const value = this.unpack(packed[at + 1], held);
      if (key !== '__proto__') object[key] = value;
      else Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
    }
    return object;
  }
}

/** A redaction may leave a pattern that is one no longer. It then matches nothing. */
function regExpOf(source: string, flags: string): RegExp {
  try {
    return new RegExp(source, flags);
  } catch {
    return /(?!)/;
  }
}
