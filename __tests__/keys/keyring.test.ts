import { expect, test } from '@jest/globals';
import { keyringKey } from '../../src/keys/keyring.js';

test('a keyring key is named by its id', () => {
  expect([keyringKey().id, keyringKey({ id: '2027' }).id]).toEqual(['keyring', '2027']);
});

test.each([
  ['id', ''],
  ['service', 7],
  ['account', 'me'],
])('a wrong %s is refused by name', (name, value) => {
  expect(() => keyringKey({ [name]: value })).toThrow(`keyringKey.${name}`);
});
