// Selecting and marking hits. `store` keeps the verdicts.

// The layout stays still for this long after a click, so that a double click marks one hit.
const DOUBLE_CLICK_MILLISECONDS = 600;

const container = getElement("cards");
const cardsById = new Map(); // including those of earlier batches, for undo
// Entries are [id, verdict, start, end]. A hit's last one counts, so undo works after a reload.
let verdictLog = [];
let redoStack = [];
let selectedCard = null;
let actionQueue = Promise.resolve();
let settleTimer = null;

const getCard = (id) => cardsById.get(id);
const getId = (card) => Number(card.dataset.id);
const getMarks = () => new Map(verdictLog.map((entry) => [entry[0], entry]));
const isPlayable = (card) => card.querySelector("figure") !== null;
const getSelectableCards = () => [...container.children].filter((card) => !card.hidden && isPlayable(card));
const isUnmarked = (card) => card.dataset.verdict === "none";
const isBefore = (card, other) => card.compareDocumentPosition(other) & Node.DOCUMENT_POSITION_FOLLOWING;
const findNextCard = (card) => getSelectableCards().find((other) => !card || isBefore(card, other));
const findPreviousCard = (card) => getSelectableCards().findLast((other) => !card || isBefore(other, card));

// Actions run one at a time, so that the page moves on only after a verdict is stored.
function enqueueAction(action, isRequired = false) {
  if (container.inert && !isRequired) return;
  const firstCard = container.firstElementChild;
  actionQueue = actionQueue
    .then(() => (isRequired || !firstCard || firstCard.isConnected) && action())
    .catch((error) => {
      showStatus("");
      showError(`That was not saved. ${error.message}`);
    });
}

function renderMarks() {
  const marks = getMarks();
  const targetFilter = getElement("target-filter").value;
  const counts = { total: 0, marked: 0, right: 0, wrong: 0, unsure: 0 };
  for (const card of container.children) {
    const verdict = marks.get(getId(card))?.[1] ?? "none";
    if (card.dataset.verdict !== verdict) {
      card.dataset.verdict = verdict;
      for (const button of card.querySelectorAll("[value]")) {
        button.setAttribute("aria-pressed", button.value === verdict);
      }
    }
    if ((targetFilter && card.dataset.target !== targetFilter) || !isPlayable(card)) continue;
    counts.total += 1;
    counts.marked += verdict !== "none";
    if (verdict !== "none" && "aboveThreshold" in card.dataset) counts[verdict] += 1;
  }
  const { right, wrong } = store.totals ?? counts;
  getElement("marked-count").textContent = `${counts.marked} of ${counts.total} marked`;
  getElement("precision").textContent =
    right + wrong
      ? `Precision ${Math.round((100 * right) / (right + wrong))}% (${right} of ${right + wrong})`
      : "No precision yet";
  Object.assign(getElement("progress"), { max: counts.total || 1, value: counts.marked });
  getElement("undo").setAttribute("aria-disabled", !verdictLog.length);
}

function applyFilters() {
  const [target, verdict] = ["target-filter", "verdict-filter"].map((id) => getElement(id).value);
  for (const card of container.children) {
    const matchesVerdict = !verdict || (card.dataset.verdict === verdict && isPlayable(card));
    card.hidden = !matchesVerdict || Boolean(target && card.dataset.target !== target);
  }
  getElement("no-matches").hidden = [...container.children].some((card) => !card.hidden);
  if (playingCard?.hidden) stopPlayback();
}

function restoreBoundaries(card, marks = getMarks()) {
  if (isPlayable(card)) showBoundaries(card, marks.get(getId(card))?.slice(2) ?? getInterval(card, "hit"));
}

function loadLog(readLog = store.readLog) {
  for (const card of container.children) cardsById.set(getId(card), card);
  verdictLog = readLog();
  const marks = getMarks();
  for (const card of container.children) restoreBoundaries(card, marks);
  renderMarks();
  applyFilters();
}

// `html` is from the server, which has escaped the users' text in it.
function replaceCards(html) {
  container.innerHTML = html;
  container.inert = false;
  redoStack = [];
  loadLog(() => verdictLog);
  window.scrollTo(0, 0);
  selectInitialCard();
  returnFocus();
}

function selectCard(card) {
  if (card !== playingCard) stopPlayback();
  selectedCard?.classList.remove("current");
  selectedCard = card ?? null;
  selectedCard?.classList.add("current");
}

const selectInitialCard = () => selectCard(getSelectableCards().find(isUnmarked) ?? findNextCard(null));
// Otherwise Space would operate the last control again.
const returnFocus = () => (selectedCard ?? document.activeElement)[selectedCard ? "focus" : "blur"]({ preventScroll: true });

function focusCard(card) {
  if (!card) return;
  selectCard(card);
  if (!card.querySelector(".handle:focus")) card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "nearest" });
}

function isOnScreen(card) {
  const { top, bottom } = card.querySelector("figure").getBoundingClientRect();
  const headerBottom = document.querySelector("header").getBoundingClientRect().bottom;
  return bottom > top && (top + bottom) / 2 > headerBottom && (top + bottom) / 2 < window.innerHeight;
}

// Return the selected card. If that is off screen, the first one on screen is selected instead.
function selectVisibleCard() {
  if (selectedCard && isOnScreen(selectedCard)) return selectedCard;
  const card = getSelectableCards().find(isOnScreen);
  if (card) selectCard(card);
  return card;
}

async function commitLog(log, card) {
  try {
    await store.writeLog(log, getId(card));
    verdictLog = log;
    if (store.totals) showError("");
  } finally {
    restoreBoundaries(card);
  }
  if (!card.isConnected) container.prepend(card);
  renderMarks();
}

async function appendMark(card, verdict) {
  const entry = [getId(card), verdict, ...getBoundaries(card)];
  if (`${getMarks().get(entry[0])}` === `${entry}`) return;
  await commitLog([...verdictLog, entry], card);
  redoStack = [];
}

async function setVerdict(card, verdict, isClick = false) {
  if (!card?.isConnected) return;
  stopPlayback();
  await appendMark(card, verdict);
  const nextCard = findNextCard(card) ?? getSelectableCards().find(isUnmarked);
  showStatus(`Hit ${getId(card)} is marked ${verdict}.${nextCard ? "" : " No unmarked hits match the filters."}`);
  selectCard(nextCard ?? card);
  returnFocus();
  clearTimeout(settleTimer);
  const moveOn = () => settleLayout(Boolean(nextCard));
  if (isClick) settleTimer = setTimeout(() => enqueueAction(moveOn), DOUBLE_CLICK_MILLISECONDS);
  else await moveOn();
}

async function settleLayout(hasNextCard) {
  applyFilters();
  const previousCard = selectedCard;
  if (!getSelectableCards().some(isUnmarked)) await store.completeBatch();
  if (!selectedCard || selectedCard.hidden) return;
  const hasMoved = hasNextCard || selectedCard !== previousCard;
  if (hasMoved) focusCard(selectedCard);
  if (hasMoved && getElement("autoplay").checked && !playingCard) startPlayback(selectedCard);
}

async function stepHistory(isRedo) {
  const entry = (isRedo ? redoStack : verdictLog).at(-1);
  if (!entry) return showStatus(`There is nothing to ${isRedo ? "redo" : "undo"}.`);
  const card = getCard(entry[0]);
  await commitLog(isRedo ? [...verdictLog, entry] : verdictLog.slice(0, -1), card);
  redoStack = isRedo ? redoStack.slice(0, -1) : [...redoStack, entry];
  applyFilters();
  const verdict = isUnmarked(card) ? "not marked" : card.dataset.verdict;
  showStatus(`${isRedo ? "Redone" : "Undone"}: hit ${entry[0]} is ${verdict}.`);
  if (!card.hidden) focusCard(card);
  if (isRedo) await settleLayout(false);
}

function toggleVisiblePlayback() {
  if (!selectVisibleCard()) return;
  focusCard(selectedCard);
  togglePlayback(selectedCard);
}

const focusNextCard = () => focusCard(findNextCard(selectedCard));
const focusPreviousCard = () => focusCard(findPreviousCard(selectedCard));
const KEY_BINDINGS = new Map([
  [" ", toggleVisiblePlayback],
  ["escape", stopPlayback],
  ["r", () => setVerdict(selectVisibleCard(), "right")],
  ["w", () => setVerdict(selectVisibleCard(), "wrong")],
  ["u", () => setVerdict(selectVisibleCard(), "unsure")],
  ["j", focusNextCard],
  ["k", focusPreviousCard],
  ["arrowdown", focusNextCard],
  ["arrowup", focusPreviousCard],
  ["z", (event) => stepHistory(event.shiftKey)],
  ["y", () => stepHistory(true)],
  ["s", () => store.download?.()],
]);

document.addEventListener("keydown", (event) => {
  // On a non-Latin layout, use the physical key. In Hebrew, that of W types an apostrophe.
  const isLatin = /^[ -~]+$/.test(event.key) && !["'", "Process"].includes(event.key);
  const key = (isLatin ? event.key : event.code.replace("Key", "")).toLowerCase();
  const hasModifier = event.altKey || ((event.ctrlKey || event.metaKey) && !["z", "y"].includes(key));
  const controls = key === " " ? "button, input" : key.startsWith("arrow") && "select";
  if (hasModifier || (controls && event.target.matches(controls)) || !KEY_BINDINGS.has(key)) return;
  event.preventDefault();
  // Only navigation repeats: key repeat must not mark hits that were never played.
  if (!event.repeat || /^(j|k|arrow.*)$/.test(key)) enqueueAction(() => KEY_BINDINGS.get(key)(event));
});

container.addEventListener("focusin", ({ target }) => {
  const card = target.closest("article");
  if (isPlayable(card)) selectCard(card);
});
container.addEventListener("click", ({ target, clientX, detail }) => {
  const card = target.closest("article");
  if (!card || !isPlayable(card) || target.matches(".handle")) return;
  if (target.matches("[value]")) return enqueueAction(() => setVerdict(card, target.value, detail > 0));
  selectCard(card);
  const bounds = target.closest(".spectrogram")?.getBoundingClientRect();
  if (bounds) startPlayback(card, (clientX - bounds.left) / bounds.width);
  else if (target.matches(".play")) togglePlayback(card);
});
enableBoundaryEditing(container, (card) => {
  enqueueAction(() => isUnmarked(card) || appendMark(card, card.dataset.verdict));
});

for (const filter of [getElement("target-filter"), getElement("verdict-filter")]) {
  let isPointerUsed = false;
  filter.addEventListener("pointerdown", () => (isPointerUsed = true));
  filter.addEventListener("keydown", () => (isPointerUsed = false));
  filter.addEventListener("change", () => {
    renderMarks();
    applyFilters();
    selectInitialCard();
    if (isPointerUsed) returnFocus();
  });
}
getElement("autoplay").addEventListener("change", returnFocus);
getElement("undo").addEventListener("click", () => {
  enqueueAction(() => stepHistory(false));
  returnFocus();
});
window.addEventListener("scroll", () => playingCard || selectVisibleCard(), { passive: true });

loadLog();
selectInitialCard();
if (verdictLog.length) {
  history.scrollRestoration = "manual";
  focusCard(selectedCard);
  enqueueAction(() => settleLayout(false));
}
