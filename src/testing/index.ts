export {
  scriptedModel,
  type Script,
  type ScriptedModel,
  type ScriptedReply,
  type ScriptStep,
} from './scripted-model.js';
export { storeConformance, type ConformanceCase, type StoreConformanceOptions } from './store-conformance.js';
