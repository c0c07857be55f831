// The package, for `require` and `import` alike. Node finds the names for `import` by reading the lines below.
"use strict";

const addon = require("./addon.js").load();

// N-API methods take a fixed number of arguments.
const deleteIds = addon.Workspace.prototype.delete;
addon.Workspace.prototype.delete = function (...args) {
  const last = args.at(-1);
  const options = typeof last === "string" || Array.isArray(last) ? [] : args.splice(-1);
  return deleteIds.call(this, /** @type {string[]} */ (args.flat()), ...options);
};

exports.Workspace = addon.Workspace;
exports.turns = addon.turns;
exports.undoTurn = addon.undoTurn;
exports.redoTurn = addon.redoTurn;
exports.History = addon.History;
exports.ErrorRewriter = addon.ErrorRewriter;
exports.userWords = addon.userWords;
exports.Agent = addon.Agent;
exports.agentTools = addon.agentTools;
