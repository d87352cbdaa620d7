// What the reader has chosen. It is all in the address, so a reload or a sent link shows the same.

const view = {};
const CHOICES = ["filter", "show", "case", "older", "sort", "page", "open", "measure", "profile", "loops"];

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of CHOICES) view[name] = given.get(name) ?? "";
}

const addressOf = (choices) => `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value))}`;

function remember(changes) {
  Object.assign(view, changes);
  history.replaceState(null, "", addressOf(view));
}

// `open` and `loops` are lists of the things that were turned from the way that they start.
const isTurned = (choice, item) => view[choice].split(".").includes(item);

function turn(choice, item) {
  const others = view[choice].split(".").filter((other) => other && other !== item);
  remember({ [choice]: [...others, ...(isTurned(choice, item) ? [] : [item])].join(".") });
}
