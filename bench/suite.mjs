// Measures one suite for run.mjs.
const { default: measure } = await import(`./${process.argv[2]}.mjs`);
process.send(await measure(), () => process.exit());
