import base from './jest.config.js';

export default {
  ...base,
  testMatch: ['<rootDir>/__tests__/services/**/*.test.ts'],
  testPathIgnorePatterns: [],
  testTimeout: 180_000,
  maxWorkers: 1,
};
