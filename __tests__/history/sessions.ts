import { createSession, defineTool } from '../../src/index.js';
import { collect } from '../support/basics.js';
import { memoryStore } from '../support/world.js';

/** One stored session. Each `open` after the first resumes it. */
export function storedSession(options) {
  const store = memoryStore();
  let isNew = true;
  const open = (more) => {
    const place = isNew ? { store, sessionId: 's' } : { resume: { store, sessionId: 's' } };
    isNew = false;
    return createSession({ ...place, ...options, ...more });
  };
  return { open, stored: async () => (await store.get('s')).messages };
}

/** Closes the session, and gives the codes of its warnings. */
export async function warningsOf(session) {
  await session.closeAsync();
  return (await collect(session.events)).filter(({ type }) => type === 'session.warning').map(({ code }) => code);
}

export const looking = (handler, schema) => ({
  tools: { custom: [defineTool({ name: 'look', description: 'Looks.', readOnly: true, handler, schema })] },
});

/** A reply for `strictEndpoint`, which calls the tool when the last message asks for that. */
export const lookWhenAsked = ({ body }) => ({
  thinks: true,
  call: JSON.stringify(body.messages.at(-1)).includes('Look!') && { name: 'look' },
});
