import { TansrSdkError } from '../errors.js';

/** Throws `invalid_options` naming `path`. A rule never quotes the value, which may be a secret. */
export type Rule = ((value: unknown, path: string) => void) & { readonly required?: true };

/** One rule for each option of `T`. An option is optional unless its rule is `required(…)`. */
export type Rules<T> = { readonly [Name in keyof T]-?: Rule };

/** Checks a call's options before any I/O. `call` starts the path in the message: `createSession.tools.custom[0]`. */
export function checkOptions(call: string, options: unknown, rules: Readonly<Record<string, Rule>>): void {
  const given = options === undefined ? {} : options;
  if (!isRecord(given)) throw invalidOption(call, 'takes an object of options');
  for (const name of Object.keys(given)) {
    if (!Object.hasOwn(rules, name)) {
      throw invalidOption(`${call}.${name}`, `is not an option. Use one of: ${Object.keys(rules).join(', ')}`);
    }
  }
  for (const name in rules) {
    const check = rules[name] as Rule;
    if (given[name] !== undefined) check(given[name], `${call}.${name}`);
    else if (check.required) throw invalidOption(`${call}.${name}`, 'is required');
  }
}

export function invalidOption(path: string, problem: string): TansrSdkError {
  return new TansrSdkError('invalid_options', `${path} ${problem}.`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function rule(expected: string, holds: (value: unknown) => boolean): Rule {
  return (value, path) => {
    if (!holds(value)) throw invalidOption(path, `must be ${expected}`);
  };
}

export function required(check: Rule): Rule {
  return Object.assign((value: unknown, path: string) => check(value, path), { required: true as const });
}

export function shape(rules: Readonly<Record<string, Rule>>): Rule {
  return (value, path) => checkOptions(path, value, rules);
}

export function listOf(check: Rule): Rule {
  return (value, path) => {
    if (!Array.isArray(value)) throw invalidOption(path, 'must be an array');
    for (const [index, item] of value.entries()) check(item ?? null, `${path}[${index}]`);
  };
}

export function recordOf(check: Rule): Rule {
  return (value, path) => {
    record(value, path);
    for (const [name, item] of Object.entries(value as object)) check(item ?? null, `${path}.${name}`);
  };
}

export function oneOf(...choices: readonly string[]): Rule {
  return rule(`one of: ${choices.join(', ')}`, (value) => choices.includes(value as string));
}

export function integer(least: number, most: number = Number.MAX_SAFE_INTEGER): Rule {
  const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
  return rule(
    `a whole number ${range}`,
    (value) => typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most,
  );
}

/** For borrowed objects, which are known by their methods rather than by their class. */
export function withMethods(what: string, ...methods: string[]): Rule {
  return rule(
    `${what}, with ${methods.map((name) => `${name}()`).join(', ')}`,
    (value) => isRecord(value) && methods.every((name) => typeof value[name] === 'function'),
  );
}

export const anything: Rule = () => {};
export const record: Rule = rule('an object', isRecord);
export const boolean: Rule = rule('true or false', (value) => typeof value === 'boolean');
export const callback: Rule = rule('a function', (value) => typeof value === 'function');
export const text: Rule = rule('a string', (value) => typeof value === 'string');
export const nonEmptyText: Rule = rule('a non-empty string', (value) => typeof value === 'string' && value !== '');
export const abortSignal: Rule = withMethods('an AbortSignal', 'addEventListener', 'throwIfAborted');

export const duration: Rule = rule(
  'a number of milliseconds, from 0 to Infinity',
  (value) => typeof value === 'number' && value >= 0,
);

/** Session, end user and scope ids. */
export const identifier: Rule = rule(
  'well-formed text of 1 to 256 characters',
  (value) => typeof value === 'string' && value.isWellFormed() && /^.{1,256}$/su.test(value),
);

export const httpUrl: Rule = rule('an http or https URL without a user name or password', (value) => {
  const url = typeof value === 'string' ? URL.parse(value) : null;
  return url !== null && /^https?:$/.test(url.protocol) && url.username === '' && url.password === '';
});
