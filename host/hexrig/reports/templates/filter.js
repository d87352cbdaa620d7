// Which runs the reader's filter leaves.

// What NAME=VALUE can name besides a parameter. Each gives the values that match.
const FIELDS = new Map(Object.entries({
  workload: (row) => [row.run.workload, row.name],
  file: (row) => [row.run.file?.name],
  device: (row) => [row.run.device],
  target: (row) => [row.run.target],
  power: (row) => [row.run.power.requested],
  status: (row) => [row.run.status, STATUS_WORDS[row.run.status]],
  verdict: (row) => [row.verdict],
  commit: (row, wanted) => [row.run.commit?.slice(0, wanted.length)],
}));

// A word matches the start of one, so that "pool" finds max_pool and "low" does not find "slower".
const asWords = (text) => ` ${text}`.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ");

function wordsOf(row) {
  const { status, commit } = row.run;
  const parts = [row.name, row.params, row.place, status, STATUS_WORDS[status], commit, row.verdict];
  return (row.words ??= asWords([...parts, row.modified ? "modified" : ""].join(" ")));
}

function testFor(term) {
  const [, name, wanted] = term.match(/^([^=]+)=(.*)$/) ?? [];
  if (!name) {
    const word = asWords(term);
    return (row) => wordsOf(row).includes(word);
  }
  // While the value is yet to be typed, any will do.
  const matches = (value) => value !== null && value !== undefined &&
    (wanted === "" || `${value}`.toLowerCase() === wanted || value === Number(wanted));
  return (row) => FIELDS.get(name)?.(row, wanted).some(matches) ||
    Object.entries(row.run.params).some(([key, value]) => key.toLowerCase() === name && matches(value));
}

function isShown(row, show) {
  return !show || row.run.status === show || row.verdict === show || (show === "regressed" && row.regressed);
}

function matchingRows() {
  const terms = view.filter.toLowerCase().match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  const tests = terms.map((term) => testFor(term.replace(/"([^"]*)"|'([^']*)'/g, "$1$2")));
  return report.rows.filter((row) =>
    (!view.case || row.link === view.case) && isShown(row, view.show) && tests.every((test) => test(row)));
}
