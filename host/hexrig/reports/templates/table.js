// The table of runs. Only one page of it is ever in the document, which keeps 10,000 runs quick.

const PAGE_ROWS = 25;
const collator = new Intl.Collator("en", { numeric: true });

function textColumn(heading, valueOf, className = "") {
  return { heading, valueOf, show: valueOf, className };
}

function numberColumn(heading, valueOf, show) {
  return { heading, valueOf, show, className: "number" };
}

const columns = [
  {
    ...textColumn("Status", (row) => STATUS_WORDS[row.run.status]),
    show: (row) => STATUS_WORDS[row.run.status] + (row.notes.length ? " *" : ""),
    tone: (row) => (row.run.status !== "passed" ? "bad" : row.notes.length ? "warn" : "good"),
  },
  textColumn("Workload", (row) => row.run.workload),
  textColumn("Parameters", (row) => row.brief_params || null, "long muted"),
  textColumn("Device", (row) => row.run.device),
  textColumn("Target", (row) => row.run.target),
  {
    ...textColumn("Power", (row) => row.run.power.requested),
    show: (row) => row.run.power.requested + (row.run.power.applied === false ? " (not applied)" : ""),
  },
  ...Object.entries(report.headings).map(([unit, heading]) =>
    numberColumn(heading, (row) => row.measures[unit]?.[0] ?? null, (row) => row.measures[unit][1])),
  numberColumn("Spread", (row) => row.spread, (row) => formatPercent(row.spread)),
  numberColumn("vs limit", (row) => row.over_limit, (row) => formatRatio(row.over_limit)),
  {
    ...numberColumn(`vs ${report.baseline}`, (row) => row.ratio ?? (row.verdict && Infinity), (row) =>
      row.ratio === null ? row.verdict : `${row.ratio.toFixed(3)}× (${row.judgement})`),
    tone: (row) => VERDICT_TONES[row.verdict] ?? "muted",
  },
  { ...textColumn("Commit", (row) => shortCommit(row.run.commit) || null, "muted"), older: true },
  { ...textColumn("Started (UTC)", (row) => shortTime(row.run.started) || null, "muted"), older: true },
].filter((column) => report.rows.some((row) => column.valueOf(row) !== null));

const view = { rows: [], column: null, direction: 1, page: 0 };

function byDefault(a, b) {
  return (a.run.status === "passed") - (b.run.status === "passed") || a.case - b.case || b.order - a.order;
}

function byColumn(a, b) {
  const [x, y] = [view.column.valueOf(a), view.column.valueOf(b)];
  if (x === null || y === null) return (x === null) - (y === null);
  return view.direction * (typeof x === "string" ? collator.compare(x, y) : (x > y) - (x < y));
}

function showRows(rows) {
  view.rows = rows.sort(view.column ? byColumn : byDefault);
  showPage(0);
}

function showPage(page) {
  view.page = page;
  const first = page * PAGE_ROWS;
  const rows = view.rows.slice(first, first + PAGE_ROWS);
  const shown = columns.filter((column) => !column.older || find("#older").checked);
  find("#runs thead").replaceChildren(element("tr", {}, ...shown.map(headingCell)));
  find("#runs tbody").replaceChildren(...rows.map((row) => tableRow(row, shown)));
  find("#position").textContent = rows.length
    ? `${formatCount(first + 1)} to ${formatCount(first + rows.length)} of ${formatCount(view.rows.length)}. ` +
      `Choose a row for its details${rows.some((row) => row.notes.length) ? "; * marks one with notes" : ""}.`
    : "No run matches the filter.";
  find("#previous").disabled = page === 0;
  find("#next").disabled = first + PAGE_ROWS >= view.rows.length;
  find("#previous").hidden = find("#next").hidden = view.rows.length <= PAGE_ROWS;
}

function headingCell(column, index) {
  const onclick = () => {
    view.direction = view.column === column ? -view.direction : 1;
    view.column = column;
    showRows(view.rows);
    document.querySelectorAll("#runs th button")[index].focus();
  };
  const cell = element("th", { className: column.className }, element("button", { onclick }, column.heading));
  if (view.column === column) cell.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
  return cell;
}

function tableRow(row, shown) {
  const cells = shown.map((column) =>
    element("td", { className: `${column.className} ${column.tone?.(row) ?? ""}`, abbr: column.heading },
      column.valueOf(row) === null ? null : column.show(row)));
  const line = element("tr", { className: "run", tabIndex: 0, title: row.params }, ...cells);
  line.onclick = () => {
    if (line.nextElementSibling?.className === "opened") return line.nextElementSibling.remove();
    line.after(element("tr", { className: "opened" }, element("td", { colSpan: shown.length }, runDetails(row))));
  };
  line.onkeydown = (event) => event.key === "Enter" && line.click();
  return line;
}
