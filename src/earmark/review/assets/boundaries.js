// Moving a hit's start and end, with a pointer or the arrow keys.

// Fractions of the excerpt.
const MIN_HIT_FRACTION = 0.002;
const ARROW_STEP_FRACTION = 0.01;
const shownBoundaries = new WeakMap();

const getBoundaries = (card) => shownBoundaries.get(card) ?? getInterval(card, "hit");

function formatTimestamp(seconds) {
  const tenths = Math.round(10 * seconds);
  const minutes = Math.floor(tenths / 600);
  const prefix = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${`${minutes % 60}`.padStart(2, "0")}`;
  return `${prefix}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function showBoundaries(card, boundaries) {
  const [start, end] = getInterval(card, "excerpt");
  const [left, right] = boundaries.map((time) => (100 * (time - start)) / (end - start));
  Object.assign(card.querySelector(".range").style, { left: `${left}%`, width: `${right - left}%` });
  card.querySelectorAll(".handle").forEach((handle, side) => {
    handle.style.left = `${side ? right : left}%`;
    handle.setAttribute("aria-valuemin", start);
    handle.setAttribute("aria-valuemax", end);
    handle.setAttribute("aria-valuenow", boundaries[side]);
  });
  if (`${boundaries}` !== `${getBoundaries(card)}`) {
    card.querySelector(".times").textContent = boundaries.map(formatTimestamp).join(" to ");
  }
  shownBoundaries.set(card, boundaries);
}

// `getFraction` maps the handle's position in the excerpt, from 0 to 1, to its new one.
function moveHandle(handle, getFraction) {
  const card = handle.closest("article");
  const [start, end] = getInterval(card, "excerpt");
  const side = [...card.querySelectorAll(".handle")].indexOf(handle);
  const boundaries = [...getBoundaries(card)];
  const fractions = boundaries.map((time) => (time - start) / (end - start));
  const [min, max] = side ? [fractions[0] + MIN_HIT_FRACTION, 1] : [0, fractions[1] - MIN_HIT_FRACTION];
  const fraction = Math.min(Math.max(getFraction(fractions[side]), min), max);
  boundaries[side] = Number((start + fraction * (end - start)).toFixed(3));
  showBoundaries(card, boundaries);
}

// `onMoved` is called with the card once a drag or a key press has ended.
function enableBoundaryEditing(container, onMoved) {
  container.addEventListener("pointerdown", ({ target: handle, pointerId, clientX }) => {
    if (!handle.matches(".handle")) return;
    const { width } = handle.parentElement.getBoundingClientRect();
    const initialFraction = parseFloat(handle.style.left) / 100;
    handle.setPointerCapture(pointerId);
    handle.onpointermove = (event) => moveHandle(handle, () => initialFraction + (event.clientX - clientX) / width);
    handle.onlostpointercapture = () => {
      handle.onpointermove = null;
      onMoved(handle.closest("article"));
    };
  });
  const getStep = ({ target, key }) => target.matches(".handle") && { ArrowLeft: -1, ArrowRight: 1 }[key];
  container.addEventListener("keydown", (event) => {
    if (!getStep(event)) return;
    event.preventDefault();
    moveHandle(event.target, (fraction) => fraction + getStep(event) * ARROW_STEP_FRACTION);
  });
  container.addEventListener("keyup", (event) => getStep(event) && onMoved(event.target.closest("article")));
}
