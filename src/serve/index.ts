export { createDeleteAuthority, type DeleteAuthorityOptions, type DeletionClaim } from './delete-authority.js';
