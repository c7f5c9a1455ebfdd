// No top-level await, which a CommonJS bundle cannot have.
import { job, startApp } from './job.mjs';

job(startApp({ inKeyring: process.argv.includes('--keyring') })).then(console.log, (error) => {
  console.log(`Caught ${error.code}: ${error.message}`);
  if (error.code !== 'runtime_unsupported') console.log(error);
  process.exit(0);
});
