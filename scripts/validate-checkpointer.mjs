// Runs LangGraph's published validation suite on our checkpointer. Exits 1 unless every test ran and passed.
import { fileURLToPath } from 'node:url';
import { startVitest } from 'vitest/node';

/** As of the suite's version 1.1. Fewer would mean that some were never registered. */
const LEAST_TESTS = 718;
const TIMEOUT_MS = 60_000;

const vitest = await startVitest('test', [], {
  root: fileURLToPath(new URL('..', import.meta.url)),
  include: ['__tests__/adapters/langgraph-validation.mjs'],
  config: false,
  cache: false,
  watch: false,
  globals: true,
  reporters: ['minimal'],
  testTimeout: TIMEOUT_MS,
  hookTimeout: TIMEOUT_MS,
});
const modules = vitest.state.getTestModules();
const tests = modules.flatMap((module) => [...module.children.allTests()]);
const others = tests.filter((test) => test.result().state !== 'passed');
const hasErrors = vitest.state.getUnhandledErrors().length > 0 || !modules.every((module) => module.ok());
await vitest.close();

for (const test of others) console.error(`${test.result().state}: ${test.fullName}`);
console.log(`${tests.length - others.length} of ${tests.length} tests passed.`);
if (tests.length < LEAST_TESTS) console.error(`The suite has at least ${LEAST_TESTS}.`);
if (hasErrors || others.length > 0 || tests.length < LEAST_TESTS) process.exitCode = 1;
