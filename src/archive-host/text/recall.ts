import type { LogReader } from '../../journal/log-reader.js';
import type { Recalled, RecallQuery } from '../../session/host-link.js';
import { Finder } from './finder.js';
import { Phrase, phraseText } from './phrase.js';

/** A model needs more around a hit than an operator does. */
const REACH = 400;

export async function recall(
  log: LogReader,
  { text, view, signal }: RecallQuery,
  found: (passage: Recalled) => void,
): Promise<void> {
  phraseText(text, 'Recall.text');
  const finder = new Finder(new Phrase(text), { signal, reach: REACH });
  for await (const passage of finder.inArchive(log, undefined, view)) found(passage);
}
