// Control characters start escape sequences; the others break lines or reorder what the reader sees.
const UNSAFE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Stored text that can only be read: line feeds and tabs stay, and every other control is spelled out. */
export function safeText(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(UNSAFE, (found) => ('\n\t'.includes(found) ? found : spell(found)));
}

/** As `safeText`, for a place where it must stay on one line. */
export function safeLine(text: string): string {
  return text.replace(UNSAFE, spell);
}

/** One line that parses to the same value. `JSON.stringify` alone lets C1 controls through. */
export function safeJson(value: unknown): string {
  return safeLine(JSON.stringify(value));
}

function spell(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
}
