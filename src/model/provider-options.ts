import type { ProviderOptions } from './messages.js';

/** What we note about a message or a block, under our own name in its `providerOptions`. No provider is sent it. */
export type Notes = ProviderOptions[string];

interface Annotated {
  readonly providerOptions?: ProviderOptions | undefined;
}

const OURS = 'tansr';
const NO_NOTES: Notes = Object.freeze({});

export function notesOf(item: Annotated): Notes {
  return item.providerOptions?.[OURS] ?? NO_NOTES;
}

/** `options` with those of `notes` that are defined. */
export function withNotes(options: ProviderOptions | undefined, notes: Notes): ProviderOptions | undefined {
  const defined = Object.entries(notes).filter(([, value]) => value !== undefined);
  return defined.length === 0 ? options : mergeOptions(options, { [OURS]: Object.fromEntries(defined) });
}

export function withoutNotes(options: ProviderOptions | undefined): ProviderOptions | undefined {
  if (options?.[OURS] === undefined) return options;
  const { [OURS]: _notes, ...rest } = options;
  return Object.keys(rest).length > 0 ? rest : undefined;
}

/** Each provider's options side by side. Of two with one name, the later wins. */
export function mergeOptions(...list: (ProviderOptions | undefined)[]): ProviderOptions | undefined {
  const given = list.filter((options) => options !== undefined);
  if (given.length < 2) return given[0];
  const merged = new Map<string, ProviderOptions[string]>();
  for (const [name, options] of given.flatMap((it) => Object.entries(it))) {
    merged.set(name, { ...merged.get(name), ...options });
  }
  return Object.fromEntries(merged);
}
