// The logic lies beside the client's half of the protocol, where the MSW handlers can share it.
export {
  createDeleteAuthority,
  type DeleteAuthorityOptions,
  type DeletionClaim,
} from '../platform/delete-authority.js';
