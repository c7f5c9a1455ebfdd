/** Each way in which a request may differ from the history, and what the app is told of it. */
export const WARNINGS = {
  strict: ['request_adapted', 'Call ids and the order of roles were adapted to a strict endpoint.'],
  schemas: ['schemas_simplified', "The model refused the request, so the tools' schemas are sent in a simpler form."],
  signatures: ['reasoning_left_out', 'Signed thinking that no longer fits the conversation is left out of requests.'],
  reasoning: [
    'reasoning_left_out',
    "The model refused the request, so earlier reasoning and providers' data are left out.",
  ],
  oddMedia: ['media_left_out', 'An image or file of a size or type that models refuse is sent as a note.'],
  media: ['media_left_out', 'The model refused the request, so earlier images and files are sent as notes.'],
  cut: ['content_cut', "A tool result or an earlier message is too long for the model's window, and is sent cut."],
  text: ['history_flattened', 'The model refused the request, so earlier messages are sent as a plain transcript.'],
  withheld: ['history_left_out', 'The model could not take some earlier messages in any form, so they are left out.'],
  summary: [
    'history_summarized',
    "The history is too long for the model's window, so its older part is sent as a summary.",
  ],
} as const;

export type Kind = keyof typeof WARNINGS;

/**
 * Applies to the messages from `from` up to, but not including, `to`. The range is fixed when it is learnt, so a
 * message is sent the same way from then on, and later ones are sent whole.
 */
export type Adjustment = {
  readonly kind: Kind;
  readonly from: number;
  readonly to: number;
  /** For `cut`: how many characters a piece keeps. */
  readonly length?: number;
  /** For `summary`. */
  readonly text?: string;
};

const OPEN_END = Number.MAX_SAFE_INTEGER;

/** For a rule of the endpoint that later messages would break too. */
export function forGood(kind: Kind): Adjustment {
  return { kind, from: 0, to: OPEN_END };
}

export function isForGood({ to }: Adjustment): boolean {
  return to === OPEN_END;
}

export function isOpeningSummary({ kind, from }: Adjustment): boolean {
  return kind === 'summary' && from === 0;
}

/** Over a range, but never over the prompt that is being answered. */
export function sparing(promptIndex: number, adjustment: Adjustment): Adjustment[] {
  const before = { ...adjustment, to: Math.min(adjustment.to, promptIndex) };
  const after = { ...adjustment, from: Math.max(adjustment.from, promptIndex + 1) };
  return [before, after].filter(({ from, to }) => from < to);
}

/** Both lists, less what `more` makes needless, so that the list stays short. */
export function merged(known: readonly Adjustment[], more: readonly Adjustment[]): readonly Adjustment[] {
  if (more.length === 0) return known;
  const replaces = (next: Adjustment, old: Adjustment): boolean =>
    next.from <= old.from &&
    next.to >= old.to &&
    (next.kind === 'summary' || (next.kind === old.kind && (next.length ?? 0) <= (old.length ?? 0)));
  return [...known.filter((old) => !more.some((next) => replaces(next, old))), ...more];
}

/** As they lie after a compaction has moved the kept messages `count` places forward, behind its summary. */
export function moved(adjustments: readonly Adjustment[], count: number): readonly Adjustment[] {
  if (count === 0) return adjustments;
  return adjustments.flatMap((adjustment) => {
    if (isForGood(adjustment)) return [adjustment];
    const [from, to] = [adjustment.from - count, adjustment.to - count];
    if (to <= 1 || (from < 1 && adjustment.kind === 'summary')) return [];
    return [{ ...adjustment, from: Math.max(1, from), to }];
  });
}
