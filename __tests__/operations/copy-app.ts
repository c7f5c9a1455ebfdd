import { createHosts } from '../../src/extensions/index.js';
import { temporaryDirectory, testKey } from '../support/basics.js';
import { media } from '../support/media.js';
import { echo, textsOf } from '../support/world.js';

export const picture = (text) => ({
  t: 'image',
  mime: 'image/png',
  data: Buffer.from(`PNG ${text}`).toString('base64'),
});

/** A handle on all three parts at `root`, with what the tests of `copyTo` do to it. */
export function app({ root = temporaryDirectory(), key = testKey(), store = media.store(root, key), ...more } = {}) {
  const place = (kind) => more[kind] !== false && { ...media.place(root, kind), key, ...more[kind] };
  const hosts = createHosts({
    store,
    authorize: () => true,
    ...more,
    archive: place('archive'),
    cache: place('cache'),
  });
  const open = (sessionId, endUserId = 'ada', session = {}) =>
    hosts.open({ sessionId, endUserId, session: { client: echo(), ...session } });
  const use = async (sessionId, act, endUserId, options) => {
    const session = await open(sessionId, endUserId, options);
    await act(session);
    const { status } = await session.closeAsync();
    if (status !== 'completed') throw new Error(`The session ended as ${status}.`);
  };
  return Object.assign(hosts, {
    root,
    openAs: open,
    use,
    say: (sessionId, prompt, endUserId) => use(sessionId, (session) => session.run(prompt), endUserId),
    texts: async (sessionId) => textsOf((await store.get(sessionId))?.messages ?? []),
    rows: async () => (await hosts.list({ all: true })).sessions.map(({ sizeBytes: _size, ...row }) => row),
    ids: async () => (await hosts.list({ all: true })).sessions.map(({ sessionId }) => sessionId).sort(),
    problems: async () => (await hosts.verify({ all: true })).problems,
  });
}

export const codesOf = ({ failed }) => Object.fromEntries(failed.map(({ sessionId, code }) => [sessionId, code]));
