import base from './jest.config.js';

const { testTimeout: _testTimeout, maxWorkers: _maxWorkers, ...project } = { ...base, testPathIgnorePatterns: [] };

export default {
  testTimeout: 180_000,
  maxWorkers: 1,
  projects: [
    { ...project, displayName: 'services', testMatch: ['<rootDir>/__tests__/services/**/*.test.ts'] },
    {
      ...project,
      displayName: 'hosts on PostgreSQL',
      testMatch: [
        '<rootDir>/__tests__/host/{delete,ownership,state-table}.test.ts',
        '<rootDir>/__tests__/operations/{copy,create-hosts,erase,export-import,list,missing-parts,purge,read-and-search,redact,repair-fork,rotate-key,verify}.test.ts',
      ],
      setupFilesAfterEnv: ['<rootDir>/__tests__/support/media-on-postgres.ts'],
    },
  ],
};
