import { isRecord } from '../input/options.js';

const MAX_DEPTH = 40;
const TYPES: unknown[] = ['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'];

const isText = (value: unknown): boolean => typeof value === 'string';
const one = (value: unknown): unknown[] => [value];
const list = (value: unknown): unknown[] | undefined => (Array.isArray(value) ? value : undefined);
const named = (value: unknown): unknown[] | undefined => (isRecord(value) ? Object.values(value) : undefined);
const leaf = (holds: boolean | undefined): [] | undefined => (holds ? [] : undefined);

/** For each keyword, the schemas in its value; or nothing, if the value is not of its form. */
const KEYWORDS = new Map<string, (value: unknown, root: object) => unknown[] | undefined>([
  ['type', (value) => leaf([value].flat().every((type) => TYPES.includes(type)))],
  ['required', (value) => leaf(list(value)?.every(isText))],
  ['enum', (value) => leaf(Array.isArray(value))],
  ['$ref', (value, root) => leaf(typeof value === 'string' && resolves(value, root))],
  ['items', (value) => [value].flat()],
  ...['additionalProperties', 'not'].map((keyword) => [keyword, one] as const),
  ...['anyOf', 'oneOf', 'allOf', 'prefixItems'].map((keyword) => [keyword, list] as const),
  ...['properties', 'patternProperties', '$defs', 'definitions'].map((keyword) => [keyword, named] as const),
]);

/** Why a tool's schema is none. A model API refuses every request that offers such a tool, not just its calls. */
export function schemaProblem(schema: unknown): string | undefined {
  if (!isRecord(schema) || schema.type !== 'object') return 'its inputSchema does not describe an object';
  const problem = problemIn(schema, schema, 0);
  return problem && `its inputSchema ${problem}`;
}

function problemIn(schema: Record<string, unknown>, root: object, depth: number): string | undefined {
  if (depth > MAX_DEPTH) return `is more than ${MAX_DEPTH} levels deep`;
  for (const [keyword, value] of Object.entries(schema)) {
    const read = KEYWORDS.get(keyword);
    const inner = read ? read(value, root)?.filter((item) => typeof item !== 'boolean') : [];
    if (!inner?.every(isRecord)) return `has an invalid "${keyword}"`;
    for (const item of inner) {
      const problem = problemIn(item, root, depth + 1);
      if (problem) return problem;
    }
  }
  return undefined;
}

/** Only a pointer into the schema itself can be checked. */
function resolves(reference: string, root: object): boolean {
  if (!reference.startsWith('#/') || reference.includes('%')) return true;
  let target: unknown = root;
  for (const step of reference.slice(2).split('/')) {
    target = (target as Record<string, unknown> | undefined)?.[step.replaceAll('~1', '/').replaceAll('~0', '~')];
  }
  return target !== undefined;
}
