import { availableParallelism } from 'node:os';

export default {
  testMatch: ['<rootDir>/__tests__/**/*.test.ts'],
  testPathIgnorePatterns: ['/__tests__/services/'],
  modulePathIgnorePatterns: ['<rootDir>/dist/', '<rootDir>/bench/'],
  extensionsToTreatAsEsm: ['.ts'],
  moduleNameMapper: { '^(\\.{1,2}/.*)\\.js$': '$1' },
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2024' } }] },
  testTimeout: 60_000,
  // Tests mostly wait, for the disk and for processes. Jest's default on two cores is one worker.
  maxWorkers: Math.max(3, availableParallelism() - 1),
};
