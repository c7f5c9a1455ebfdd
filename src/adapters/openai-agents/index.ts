export { createAgentsSession, type AgentsSession, type AgentsSessionOptions } from './agents-session.js';
