import { createHosts } from '../../src/extensions/index.js';
import { echo, memoryStore, world } from '../support/world.js';

export const CARD = '4111111111111111';

/** The handle, with ways to fill it. */
export function app(options, around = (made) => ({ hosts: made.hosts })) {
  const made = world(options);
  const hosts = createHosts(around(made));
  const during = async (sessionId, use, { endUserId, ...session } = {}) => {
    const opened = await hosts.open({ sessionId, endUserId, session: { client: echo(), ...session } });
    const result = await use(opened);
    const { status } = await opened.closeAsync();
    if (status !== 'completed') throw new Error(`Closing ended as ${status}.`);
    return result;
  };
  return {
    ...made,
    hosts,
    during,
    say: (sessionId, prompt, settings) => during(sessionId, (session) => session.run(prompt), settings),
    seed: (sessionId, initialMessages, settings) => during(sessionId, () => {}, { initialMessages, ...settings }),
    records: async (sessionId) => (await made.archive.readArchiveRecords({ sessionId, all: true })).records,
  };
}

const alone = ({ store }) => ({ store, authorize: () => true });

export const SETUPS = {
  'our store and both hosts': () => app(),
  'a five-method store and both hosts': () => app({ wrapStore: memoryStore }),
  'our store alone': () => app({}, alone),
  'a five-method store alone': () => app({ wrapStore: memoryStore }, alone),
};

export const file = (text, mime = 'text/plain') => ({ t: 'file', mime, data: Buffer.from(text).toString('base64') });
export const said = (role, ...blocks) => ({
  role,
  blocks: blocks.map((block) => (typeof block === 'string' ? { t: 'text', text: block } : block)),
});
