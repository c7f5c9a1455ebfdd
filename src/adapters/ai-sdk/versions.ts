import type { UiMessage } from '../../index.js';
import { isSameJson } from '../shared/held-session.js';

/* Two copies of one message: which is further on, and what may be taken from one that has missed a redaction. */

type Part = UiMessage['parts'][number];

/** The states that a part passes through. Any other is final. */
const UNFINISHED = ['streaming', 'input-streaming', 'input-available', 'approval-requested', 'approval-responded'];

/** Whether `given` was copied before the reply had come as far as it has in `stored`. */
export function isBehind(given: UiMessage, stored: UiMessage): boolean {
  const leads = given.parts.map((part, index) => leadOf(part, stored.parts[index]));
  if (leads.some((lead) => lead < 0)) return true;
  return given.parts.length < stored.parts.length && leads.every((lead) => lead === 0);
}

/** `stored`, with only what has happened since: calls that have moved on, and parts and metadata that are new. */
export function withProgress(stored: UiMessage, given: UiMessage): UiMessage {
  const parts = stored.parts.map((part, index) => {
    const next = given.parts[index];
    if (!next || !('toolCallId' in part) || !(leadOf(next, part) > 0)) return part;
    const output = part.preliminary ? { output: next.output, preliminary: next.preliminary } : {};
    return { ...next, ...part, ...output, state: next.state, approval: next.approval };
  });
  const areFields = isFields(given.metadata) && isFields(stored.metadata);
  const metadata = areFields
    ? { ...(given.metadata as object), ...(stored.metadata as object) }
    : (stored.metadata ?? given.metadata);
  return { ...stored, metadata, parts: [...parts, ...given.parts.slice(parts.length)] };
}

/** Positive if `part` is a later state of `other`, negative if an earlier one, and `NaN` if it is something else. */
function leadOf(part: Part, other: Part | undefined): number {
  if (part.type !== other?.type || part.toolCallId !== other.toolCallId) return NaN;
  const stages = stageOf(part) - stageOf(other);
  if (stages !== 0) return stages;
  if (part.state === 'streaming') return String(part.text).length - String(other.text).length;
  return isSameJson(part, other) ? 0 : NaN;
}

function stageOf({ state, preliminary }: Part): number {
  const stage = UNFINISHED.indexOf(state as string);
  return stage >= 0 ? stage : UNFINISHED.length + (preliminary ? 0 : 1);
}

function isFields(value: unknown): boolean {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
