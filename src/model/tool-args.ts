import type { Json } from '../input/json.js';

/**
 * A call's `args`, from the text a model wrote. A string is always that text itself: it is kept where it is not
 * JSON, or where parsing would change a number, such as a 19-digit id.
 */
export function parseToolArgs(text: string): Json {
  if (text.trim() === '') return {};
  try {
    const args = JSON.parse(text) as Json;
    return typeof args === 'string' || losesDigits(text) ? text : args;
  } catch {
    return text;
  }
}

export function stringifyToolArgs(args: Json): string {
  return typeof args === 'string' ? args : JSON.stringify(args);
}

function losesDigits(json: string): boolean {
  if (!/\d{16}|\d[eE]/.test(json)) return false;
  let inString = false;
  for (const [token] of json.matchAll(/\\.|"|\d[\d.eE+-]*/g)) {
    if (token === '"') inString = !inString;
    else if (!inString && !survivesParsing(token)) return true;
  }
  return false;
}

function survivesParsing(number: string): boolean {
  const parsed = Number(number);
  return /^\d+$/.test(number) ? String(parsed) === number : Number.isFinite(parsed);
}
