// Charts have little room, so a row is named by what sets it apart from the others that are drawn.

// What fits beside the bars of a panel that shares its row with another.
const MOST_LETTERS = 40;

// Plotly reads tags in its labels.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const hover = (row, ...lines) => [row.title, row.place, ...lines].map(plain).join("<br>");

const differs = (rows, valueOf) => rows.some((row) => valueOf(row) !== valueOf(rows[0]));

// The names of the parameters whose values are not the same in all these runs.
function tellingParams(rows) {
  const names = new Set(rows.flatMap((row) => Object.keys(row.run.params)));
  return new Set([...names].filter((name) => differs(rows, (row) => row.run.params[name])));
}

function shortNames(rows, { power = true } = {}) {
  const mode = (row) => row.run.power.requested + (wasNotApplied(row) ? " (not applied)" : row.older_code ? " (older code)" : "");
  const shownPlaces = [(row) => row.run.device, (row) => row.run.target].filter((valueOf) => differs(rows, valueOf));
  if (power && differs(rows, (row) => row.run.power.requested)) shownPlaces.push((row) => row.run.power.requested && mode(row));
  const stem = (row) => [row.name, ...shownPlaces.map((valueOf) => valueOf(row))].filter(Boolean).join(" ");
  return rows.map((row) => {
    const { params } = row.run;
    const spelled = (names) => [stem(row), ...names.map((name) => `${name}=${params[name]}`)].join(" ");
    const telling = tellingParams(rows.filter((other) => other.name === row.name));
    const names = Object.keys(params).filter((name) => telling.has(name));
    // Where that is long, it loses each parameter that the others make needless, from the last.
    const rivals = rows.filter((other) => other.modes !== row.modes && stem(other) === stem(row));
    const alike = (kept) => rivals.filter((other) => kept.every((name) => other.run.params[name] === params[name])).length;
    return spelled(names.reduceRight((kept, name) => {
      const fewer = kept.filter((other) => other !== name);
      return spelled(kept).length > MOST_LETTERS && alike(fewer) === alike(kept) ? fewer : kept;
    }, names));
  });
}

// A label is folded and never cut, since any part of it may be the one that matters.
function fold(text, room = MOST_LETTERS) {
  const lines = text.match(new RegExp(`.{1,${room}}(?= |$)|[^ ].{0,${room - 1}}`, "gsu")) ?? [""];
  return lines.map((line) => plain(line.trim()));
}
