import type { TansrSdkError } from '../errors.js';
import type { SealingKey } from '../keys/sealing-key.js';
import { timeOf, type Line, type Link } from './line.js';

/** The log that a record was read from. */
export interface RecordSource {
  readonly sessionId: string;
  /** `undefined` for a plain log. */
  readonly dataKey: SealingKey | undefined;
  damage(record: string, offset: number | undefined): TansrSdkError;
}

export function recordContext(sessionId: string, previous: Link): string {
  return `record ${previous.sequence + 1} ${previous.checksum} ${sessionId}`;
}

/** A record whose checksum and place in the chain hold. */
export class LogRecord implements Link {
  readonly #source: RecordSource;
  readonly #line: Line;
  readonly #offset: number | undefined;

  constructor(source: RecordSource, line: Line, offset: number | undefined) {
    this.#source = source;
    this.#line = line;
    this.#offset = offset;
  }

  get sequence(): number {
    return this.#line.sequence;
  }

  get checksum(): string {
    return this.#line.checksum;
  }

  /** When the conversation changed by it. `undefined` in format 1. */
  get atMs(): number | undefined {
    return timeOf(this.#line.bytes);
  }

  /** As stored. */
  get sizeBytes(): number {
    return this.#line.bytes.length;
  }

  value(): unknown {
    return this.open().value;
  }

  /** Unseals and parses it, on each call. */
  open(): { readonly json: string; readonly value: unknown } {
    const { sessionId, dataKey } = this.#source;
    const { bytes, start, end, sequence, previousChecksum } = this.#line;
    let json = bytes.toString(dataKey ? 'latin1' : 'utf8', start, end);
    if (dataKey) {
      const context = recordContext(sessionId, { sequence: sequence - 1, checksum: previousChecksum });
      json = dataKey.unseal(context, Buffer.from(json, 'base64'))?.toString() ?? '';
    }
    try {
      return { json, value: JSON.parse(json) };
    } catch {
      throw this.#source.damage(`record ${sequence}`, this.#offset);
    }
  }
}
