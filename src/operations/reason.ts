import { rule, type Rule } from '../input/options.js';

const LONGEST_REASON = 2000;

/** Why something was done, for the ledger. */
export const reasonText: Rule = rule(
  `a text of 1 to ${LONGEST_REASON} characters`,
  (value) => typeof value === 'string' && value.trim() !== '' && value.length <= LONGEST_REASON,
);
