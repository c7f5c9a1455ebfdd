export { keyringKey, type KeyringKeyOptions } from '../keys/keyring.js';
