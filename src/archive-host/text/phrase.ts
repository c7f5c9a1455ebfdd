import { rule, type Rule } from '../../input/options.js';

/** Enough for a private key. */
const LONGEST_TEXT = 4096;

export const phraseText: Rule = rule(
  `a text of 1 to ${LONGEST_TEXT} characters, not all of them blank`,
  (value) => typeof value === 'string' && value.trim() !== '' && value.length <= LONGEST_TEXT && !/\p{Cs}/u.test(value),
);

/** Where a regular expression's own case folding, which is letter for letter, falls short. */
const SPELLINGS: Readonly<Record<string, string>> = { ss: '(?:ss|ß)', i: '[iıİ]\\u0307?' };

/** A text to look for, in any case, and with its accents composed or not. */
export class Phrase {
  readonly text: string;
  readonly #pattern: RegExp;
  /** Of its longest stretch that JSON has no short escape for. */
  readonly #unescaped: RegExp;

  constructor(text: string) {
    this.text = text;
    this.#pattern = new RegExp(sourceOf(text), 'giu');
    const stretches = text.split(/["\\/\p{Cc}]/u);
    this.#unescaped = new RegExp(sourceOf(stretches.reduce((a, b) => (b.length > a.length ? b : a))), 'iu');
  }

  isIn(text: string): boolean {
    return text.search(this.#pattern) >= 0;
  }

  /** False only if no string or number in this JSON has it, even in JSON that is nested in a string. */
  mayBeInJson(json: string): boolean {
    return this.#unescaped.test(json) || json.includes('\\u');
  }

  /** In order, and without overlap. */
  *placesIn(text: string): Generator<{ start: number; end: number }> {
    for (const { index, 0: found } of text.matchAll(this.#pattern)) yield { start: index, end: index + found.length };
  }

  /** Its first place in `text`, with up to `reach` characters on either side. */
  snippetOf(text: string, reach: number): string {
    const [{ start, end } = { start: 0, end: 0 }] = this.placesIn(text);
    const [from, to] = [Math.max(0, start - reach), end + reach];
    // Through bytes, since a slice would keep all of `text` in memory.
    const shown = Buffer.from(text.slice(from, to).replace(/^\p{Cs}|\p{Cs}$/gu, '')).toString();
    return `${from > 0 ? '…' : ''}${shown}${to < text.length ? '…' : ''}`;
  }
}

function sourceOf(text: string): string {
  const folded = text
    .replace(/[ßẞ]/g, 'ss')
    .replace(/[ıİ]|i\u0307/g, 'i')
    .normalize('NFC');
  return folded.replace(/[sS]{2}(?!\p{M})|\r?\n|\P{M}\p{M}*|\p{M}+/gu, (letter) => {
    if (letter.endsWith('\n')) return '\\r?\\n';
    const asTyped = text.includes(letter) ? [] : typedForms(text, letter);
    const forms = new Set([letter, letter.normalize('NFD'), ...asTyped].map(escaped));
    return SPELLINGS[letter.toLowerCase()] ?? (forms.size > 1 ? `(?:${[...forms].join('|')})` : escaped(letter));
  });
}

/** Some letters are neither composed nor decomposed as they are typed. */
function typedForms(text: string, letter: string): string[] {
  return (text.match(/\P{M}\p{M}*/gu) ?? []).filter((typed) => typed.normalize('NFC') === letter);
}

function escaped(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|/]/g, '\\$&');
}
