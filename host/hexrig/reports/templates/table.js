// The table of runs. Only one page of it is ever in the document, which keeps 10,000 runs quick.

const PAGE_ROWS = 25;
const STATUS_TONES = { passed: "good", unchecked: "warn" };
const collator = new Intl.Collator("en", { numeric: true });
const tellingByName = new Map(groupBy(newest, (row) => row.name)
  .map((kin) => [kin[0].name, tellingParams(kin)]));

function textColumn(heading, valueOf, className = "") {
  return { heading, valueOf, show: valueOf, className };
}

function numberColumn(heading, valueOf, show) {
  return { heading, valueOf, show, className: "number" };
}

// Those that tell cases apart come first and are never cut. The others take what room is left.
function paramsCell(row) {
  const telling = tellingByName.get(row.name);
  const words = (isTelling) => Object.entries(row.run.params)
    .filter(([name]) => telling.has(name) === isTelling).map(([name, value]) => `${name}=${value}`).join(" ");
  return element("div", {}, element("span", {}, words(true)), " ", element("span", { className: "muted rest" }, words(false)));
}

// A remark goes under its figure, so that the columns stay narrow.
const remarked = (text, remark) => element("span", {}, text, remark ? element("small", {}, ` (${remark})`) : null);
const powerCell = (row) => remarked(row.run.power.requested, wasNotApplied(row) && "not applied");

// The head of the page names a commit that all cases share, and the older runs have a column for theirs.
function workloadCell(row) {
  const isNeeded = newestVersions.length > 1 && !view.older && row.run.commit;
  const version = element("small", { className: "version" }, report.steps[row.step]);
  return element("span", {}, element("span", { className: "name" }, row.name), isNeeded ? version : null);
}

const columns = [
  {
    ...textColumn("Status", (row) => STATUS_WORDS[row.run.status]),
    show: (row) => remarked(STATUS_WORDS[row.run.status] + (row.warnings.length ? " *" : ""),
      row.newest && row.older_code && "older code"),
    tone: (row) => (hasFailed(row) ? "bad" : row.warnings.length ? "warn" : STATUS_TONES[row.run.status]),
  },
  { ...textColumn("Workload", (row) => row.name), show: workloadCell },
  { ...textColumn("Parameters", (row) => row.params || null, "long"), show: paramsCell },
  textColumn("Device", (row) => row.run.device),
  textColumn("Target", (row) => row.run.target),
  { ...textColumn("Power", (row) => row.run.power.requested), show: powerCell },
  ...Object.entries(report.headings).map(([unit, heading]) =>
    numberColumn(heading, (row) => row.measures[unit]?.[0] ?? null, (row) => {
      const [figure, core] = row.measures[unit][1].split(/(?= on )/);
      return element("span", {}, figure, core ? element("small", { className: "muted" }, core) : null);
    })),
  numberColumn("Spread", (row) => row.spread, (row) => formatPercent(row.spread)),
  numberColumn("vs limit", (row) => row.over_limit, (row) => formatRatio(row.over_limit)),
  {
    ...numberColumn(AGAINST, (row) => (row.against ? row.against.value ?? Infinity : null), (row) =>
      remarked(...row.against.cost.replace(/\)$/, "").split(" ("))),
    tone: () => "muted",
  },
  {
    ...numberColumn(`vs ${report.baseline}`, (row) => row.ratio ?? (row.verdict && Infinity), (row) =>
      row.ratio === null ? row.verdict : remarked(`${row.ratio.toFixed(3)}×`, row.judgement)),
    tone: (row) => VERDICT_TONES[row.verdict] ?? "muted",
  },
  {
    ...textColumn("Commit", (row) => (row.run.commit ? row.step : null), "muted"),
    show: (row) => report.steps[row.step],
    older: true,
  },
  { ...textColumn("Started (UTC)", (row) => shortTime(row.run.started) || null, "muted"), older: true },
].filter((column) => report.rows.some((row) => column.valueOf(row) !== null));

let listed = [];

// The choice is a column's heading, with a minus before it for the other way round.
const sortedBy = (column) => (view.sort === column.heading ? 1 : view.sort === `-${column.heading}` ? -1 : 0);

function showRows(rows) {
  const column = columns.find(sortedBy);
  const direction = column && sortedBy(column);
  const byDefault = (a, b) => a.rank - b.rank || b.step - a.step || b.order - a.order;
  const byColumn = (a, b) => {
    const [x, y] = [column.valueOf(a), column.valueOf(b)];
    if (x === null || y === null) return (x === null) - (y === null);
    return direction * (typeof x === "string" ? collator.compare(x, y) : (x > y) - (x < y));
  };
  listed = rows.toSorted((a, b) => (column && byColumn(a, b)) || byDefault(a, b));
  showPage();
}

function showPage() {
  const page = Math.max(1, Math.min(parseInt(view.page) || 1, Math.ceil(listed.length / PAGE_ROWS)));
  const first = (page - 1) * PAGE_ROWS;
  const rows = listed.slice(first, first + PAGE_ROWS);
  const shown = columns.filter((column) => !column.older || view.older);
  find("#runs thead").replaceChildren(element("tr", {}, ...shown.map(headingCell)));
  find("#runs tbody").replaceChildren(...rows.flatMap((row) => tableRows(row, shown)));
  find("#position").textContent = rows.length
    ? `${formatCount(first + 1)} to ${formatCount(first + rows.length)} of ${formatCount(listed.length)}. ` +
      `Choose a row for its details${rows.some((row) => row.warnings.length) ? "; * marks one with a warning" : ""}.`
    : "No run matches the filter.";
  for (const [id, other] of [["#previous", page - 1], ["#next", page + 1]]) {
    find(id).disabled = other < 1 || (other - 1) * PAGE_ROWS >= listed.length;
    find(id).hidden = listed.length <= PAGE_ROWS;
    find(id).onclick = () => {
      remember({ page: other > 1 ? `${other}` : "" });
      showPage();
    };
  }
}

function headingCell(column, index) {
  const onclick = () => {
    remember({ sort: sortedBy(column) > 0 ? `-${column.heading}` : column.heading, page: "" });
    showRows(listed);
    document.querySelectorAll("#runs th button")[index].focus();
  };
  const cell = element("th", { className: column.className }, element("button", { onclick }, column.heading));
  if (sortedBy(column)) cell.setAttribute("aria-sort", sortedBy(column) > 0 ? "ascending" : "descending");
  return cell;
}

function tableRows(row, shown) {
  const cells = shown.map((column) =>
    element("td", { className: `${column.className} ${column.tone?.(row) ?? ""}`, abbr: column.heading },
      column.valueOf(row) === null ? null : column.show(row)));
  const line = element("tr", { className: "run", tabIndex: 0, title: row.params }, ...cells);
  const details = () => element("tr", { className: "opened" }, element("td", { colSpan: shown.length }, runDetails(row)));
  line.onclick = () => {
    turn("open", row.id);
    if (isTurned("open", row.id)) line.after(details());
    else line.nextElementSibling.remove();
  };
  line.onkeydown = (event) => event.key === "Enter" && line.click();
  return isTurned("open", row.id) ? [line, details()] : [line];
}
