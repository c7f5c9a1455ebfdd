const { exports: entries } = require('@tansr/sdk/package.json');
const { job, startApp } = require('./job.cjs');

test('the job runs', async () => {
  expect(await job(startApp())).toBe('The job is done.');
}, 60_000);

// The other entries need a peer of the app's.
test.each(['.', './extensions', './postgres', './serve', './testing'])('%s is CommonJS here', (entry) => {
  const name = `@tansr/sdk${entry.slice(1)}`;
  expect(require.resolve(name).endsWith(entries[entry].require.slice(1))).toBe(true);
  expect(Object.keys(require(name))).not.toHaveLength(0);
});
