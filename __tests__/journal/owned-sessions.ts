import { Journal } from '../../src/journal/journal.js';
import { testKey } from '../support/basics.js';

export const journalOn = (driver) => new Journal('archive', driver, { key: testKey() });

/** Without `endUserId`, its header names nobody. */
export const create = (journal, sessionId, endUserId) =>
  journal.write(sessionId, (log) => log.create({ attributes: endUserId === undefined ? {} : { endUserId } }, [['1']]));

export const remove = (journal, sessionId) => journal.write(sessionId, (log) => log.remove());

export const giveTo = (journal, sessionId, endUserId) =>
  journal.write(sessionId, (log) => log.setDetails({}, { endUserId }));

export const idsOf = async (journal, endUserId, options) =>
  (await journal.listOf({ endUserId, ...options })).map(({ sessionId }) => sessionId).sort();
