import type { StopReason } from './client.js';
import { ModelError } from './model-error.js';

const MEANINGS: readonly (readonly [StopReason, RegExp])[] = [
  ['end_turn', /^(stop|stop[_-]sequence|eos|eos_token|end|complete|completed|finished|normal)$/i],
  ['tool_use', /^(tool|function)[_-]calls?$/i],
  ['max_tokens', /length|max_\w*tokens|token_limit|context_window/i],
  ['content_filter', /filter|refus|safety|guardrail|sensitive|moderat|recitation|blocklist|prohibited|^spii$/i],
];

const BROKEN_OFF =
  /abort|cancel|interrupt|error|fail|time_?out|timed_out|insufficient|overload|incomplete|malformed|in_progress|^other$/i;

/** Our word for a provider's, where we have one. Throws for a word that says that the server gave up on the reply. */
export function stopReasonOf(word: string | undefined): StopReason {
  if (!word) return 'end_turn';
  const known = MEANINGS.find(([, pattern]) => pattern.test(word));
  if (known) return known[0];
  if (!BROKEN_OFF.test(word)) return word;
  throw new ModelError({ kind: 'incomplete', message: 'The server broke off the reply before its end. Send again.' });
}
