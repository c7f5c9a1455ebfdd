import type { Json } from '../../input/json.js';
import { isRecord } from '../../input/options.js';
import type { ProviderOptions, ThinkingBlock } from '../messages.js';
import { notesOf, type Notes } from '../provider-options.js';
import { isFrom } from './parts.js';
import type { Target } from './target.js';

type Detail = Record<string, Json | undefined>;

const TEXT_FIELDS = ['reasoning_content', 'reasoning'];
/** The fields of a detail that arrive in pieces. */
const DETAIL_TEXTS = ['text', 'summary'];
/** Stands for a detail's text where that is the thinking block's own, which is stored once. */
const SAME_TEXT = true;

/**
 * Compatible endpoints disagree on where reasoning goes, and each refuses a request that has it elsewhere. The
 * compatible package does not say where it found it, so this watches one reply's chunks.
 */
export class ReasoningWatcher {
  readonly #fields = new Set<string>();
  readonly #details: Detail[] = [];

  get sawAny(): boolean {
    return this.#fields.size + this.#details.length > 0;
  }

  take(chunk: unknown): void {
    const delta = (chunk as { choices?: { delta?: unknown }[] } | null)?.choices?.[0]?.delta;
    if (!isRecord(delta)) return;
    for (const field of TEXT_FIELDS) if (typeof delta[field] === 'string') this.#fields.add(field);
    if (!Array.isArray(delta.reasoning_details)) return;
    for (const detail of delta.reasoning_details) if (isRecord(detail)) this.#addDetail(detail as Detail);
  }

  /** For a thinking block. The details go with the one whose `text` is given. */
  notes(text?: string): Notes {
    if (!this.sawAny) return {};
    const details = text === undefined ? [] : this.#details.map((detail) => replaceText(detail, text, SAME_TEXT));
    return { fields: [...this.#fields], details: details.length > 0 ? details : undefined };
  }

  #addDetail(piece: Detail): void {
    const last = this.#details.at(-1);
    const continues = last && last.type === piece.type && last.index === piece.index && !last.signature;
    if (!continues || !DETAIL_TEXTS.some((field) => field in last)) return void this.#details.push({ ...piece });
    for (const [field, value] of Object.entries(piece)) {
      const before = last[field];
      const isPiece = DETAIL_TEXTS.includes(field) && typeof before === 'string' && typeof value === 'string';
      last[field] = isPiece ? before + value : before || value;
    }
  }
}

/** The options of a reply's message that give the endpoint its reasoning back, in the fields that it used. */
export function reasoningFields(thinking: readonly ThinkingBlock[], target: Target): ProviderOptions | undefined {
  const texts: Record<string, string> = {};
  const allDetails: Detail[] = [];
  for (const block of thinking) {
    if (!isFrom(block, target)) continue;
    const { fields, details } = notesOf(block);
    for (const field of TEXT_FIELDS) {
      if (Array.isArray(fields) && fields.includes(field)) texts[field] = (texts[field] ?? '') + block.text;
    }
    for (const detail of Array.isArray(details) ? details.filter(isRecord) : [])
      allDetails.push(replaceText(detail as Detail, SAME_TEXT, block.text));
  }
  const sent = { ...texts, ...(allDetails.length > 0 && { reasoning_details: allDetails }) };
  return Object.keys(sent).length > 0 ? { openaiCompatible: sent } : undefined;
}

function replaceText(detail: Detail, from: Json, to: Json): Detail {
  const field = DETAIL_TEXTS.find((name) => detail[name] === from);
  return field ? { ...detail, [field]: to } : detail;
}
