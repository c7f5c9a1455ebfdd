export {
  scriptedModel,
  type Script,
  type ScriptedModel,
  type ScriptedReply,
  type ScriptStep,
} from './scripted-model.js';
