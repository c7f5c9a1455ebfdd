import { createHosts } from '@tansr/sdk/extensions';
import { scriptedModel } from '@tansr/sdk/testing';

/** What an app sets up at each start: a store, an archive and a cache, whose deletes its backend confirms. */
export function startApp(directory, keyHex) {
  const key = { id: 'demo', bytes: Buffer.from(keyHex, 'hex') };
  return createHosts({ directory, key, baseUrl: 'https://backend.invalid', authorize: () => true });
}

/** A real endpoint if the environment names one, and otherwise a script. */
export function chooseModel() {
  const { TANSR_BASE_URL: baseUrl, TANSR_TOKEN: token, TANSR_MODEL: model } = process.env;
  if (baseUrl && token && model) return { name: model, source: { baseUrl, token, model, maxTokens: 48 } };
  const client = scriptedModel(({ messages }) => `Messages so far: ${messages.length}.`);
  return { name: 'a scripted model', source: { client } };
}

export function report(label, text) {
  console.log(`${label.padEnd(10)}${text}`);
}
