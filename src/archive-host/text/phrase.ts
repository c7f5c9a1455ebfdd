import { rule, type Rule } from '../../input/options.js';

interface Place {
  readonly start: number;
  readonly end: number;
}

/** Enough for a private key. */
const LONGEST_TEXT = 4096;

export const phraseText: Rule = rule(
  `a well-formed text of 1 to ${LONGEST_TEXT} characters, not all of them blank`,
  (value) => typeof value === 'string' && value.trim() !== '' && value.length <= LONGEST_TEXT && !/\p{Cs}/u.test(value),
);

/** Where a regular expression's own case folding, which is letter for letter, falls short; and line ends. */
const SPELLINGS: Readonly<Record<string, string>> = {
  ss: '(?:ss|ß)',
  i: '[iıİ]\\u0307?',
  '\n': '\\r?\\n',
  '\r\n': '\\r?\\n',
};

/** One expression for a long text would take too long to compile, or overflow the stack. */
const LETTERS_AT_ONCE = 64;

/** A text to look for, in any case, and with its accents composed or not. */
export class Phrase {
  readonly text: string;
  readonly #start: RegExp;
  readonly #rest: readonly RegExp[];
  /** Of its longest stretch that JSON has no short escape for. */
  readonly #unescaped: RegExp;

  constructor(text: string) {
    this.text = text;
    const [start = '', ...rest] = sourcesOf(text);
    this.#start = new RegExp(start, 'giu');
    this.#rest = rest.map((source) => new RegExp(source, 'iuy'));
    const stretches = text.split(/["\\/\p{Cc}]/u);
    this.#unescaped = new RegExp(sourcesOf(stretches.reduce((a, b) => (b.length > a.length ? b : a)))[0] ?? '', 'iu');
  }

  isIn(text: string): boolean {
    return this.#placeIn(text, 0) !== undefined;
  }

  /** False only if no string or number in this JSON has it, even in JSON that is nested in a string. */
  mayBeInJson(json: string): boolean {
    return this.#unescaped.test(json) || json.includes('\\u');
  }

  /** In order, and without overlap. */
  *placesIn(text: string): Generator<Place> {
    for (let place = this.#placeIn(text, 0); place; place = this.#placeIn(text, place.end)) yield place;
  }

  /** Its first place in `text`, with up to `reach` characters on either side. */
  snippetOf(text: string, reach: number): string {
    const { start = 0, end = 0 } = this.#placeIn(text, 0) ?? {};
    const [from, to] = [Math.max(0, start - reach), end + reach];
    // Through bytes, since a slice would keep all of `text` in memory.
    const shown = Buffer.from(text.slice(from, to).replace(/^\p{Cs}|\p{Cs}$/gu, '')).toString();
    return `${from > 0 ? '…' : ''}${shown}${to < text.length ? '…' : ''}`;
  }

  #placeIn(text: string, from: number): Place | undefined {
    this.#start.lastIndex = from;
    for (let found = this.#start.exec(text); found; found = this.#start.exec(text)) {
      let end = this.#start.lastIndex;
      const goesOn = (pattern: RegExp): boolean => {
        pattern.lastIndex = end;
        return pattern.test(text) && (end = pattern.lastIndex) > 0;
      };
      if (this.#rest.every(goesOn)) return { start: found.index, end };
      this.#start.lastIndex = found.index + ((text.codePointAt(found.index) as number) > 0xffff ? 2 : 1);
    }
    return undefined;
  }
}

function sourcesOf(text: string): string[] {
  // Sharp s and Turkish i, escaped: one letter beyond ASCII would double the size of this chunk's source in memory.
  const folded = text.replace(/[\xdf\u1e9e]/g, 'ss').replace(/[\u0131\u0130]|[iI]\u0307/g, 'i');
  // A letter is taken with its accents, and a Korean syllable with its parts.
  const letters = folded.match(/[sS]{2}(?!\p{M})|\r\n|[^][\p{M}\u1160-\u11ff]*/gu) ?? [];
  return Array.from({ length: Math.ceil(letters.length / LETTERS_AT_ONCE) }, (_, index) =>
    letters
      .slice(index * LETTERS_AT_ONCE, (index + 1) * LETTERS_AT_ONCE)
      .map(sourceOf)
      .join(''),
  );
}

function sourceOf(letter: string): string {
  const forms = new Set([letter, letter.normalize('NFC'), letter.normalize('NFD')].map((form) => RegExp.escape(form)));
  return SPELLINGS[letter.toLowerCase()] ?? `(?:${[...forms].join('|')})`;
}
