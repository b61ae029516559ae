// Reads {row, cases} as JSON, and prints the `result` that each case's solvers set in Fable, and the names of its functions.
const Fable = require('fable');

const fable = new Fable({ LogStreams: [{ streamtype: 'console', level: 'fatal' }] });
const parser = fable.instantiateServiceProviderIfNotExists('ExpressionParser');
const { row, cases } = JSON.parse(require('fs').readFileSync(0, 'utf8'));

function solved(solvers) {
  const state = { IncomingRecord: structuredClone(row) };
  for (const solver of solvers) parser.solve(solver, state, {}, fable.manifest, state);
  return state.result ?? null;
}

console.log(JSON.stringify({ results: cases.map(solved), functions: Object.keys(parser.functionMap) }));
