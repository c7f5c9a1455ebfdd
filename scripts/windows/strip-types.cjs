// In place of swc, whose Windows build does not load under Wine 8.
const { stripTypeScriptTypes } = require('node:module');

exports.process = (source) => ({ code: stripTypeScriptTypes(source, { mode: 'transform', sourceMap: true }) });
