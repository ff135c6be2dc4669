// The store of `earmark review`: verdicts stay in the browser until they are downloaded.

function accessStorage(callback) {
  try {
    return callback(localStorage);
  } catch {
    showError("Browser storage is unavailable. Save the verdicts before closing this page.");
  }
}

const readStorage = (key) => accessStorage((storage) => JSON.parse(storage.getItem(key)));
const writeStorage = (key, value) => accessStorage((storage) => storage.setItem(key, JSON.stringify(value)));

// Tells the saves of this review from those of another browser, and orders them.
let lastSave = { reviewId: crypto.getRandomValues(new BigUint64Array(1))[0].toString(16), number: 0 };

function downloadVerdicts() {
  const marks = [...getMarks().values()].filter(([, verdict]) => verdict !== "unsure");
  if (!marks.length) return showStatus("Mark at least one hit right or wrong before saving.");
  const { reviewId, number } = readStorage(`${pageData.storageKey}-save`) ?? lastSave;
  lastSave = { reviewId, number: number + 1 };
  writeStorage(`${pageData.storageKey}-save`, lastSave);
  const lines = marks
    .sort(([left], [right]) => left - right)
    .map(([id, verdict, start, end]) => {
      const cells = pageData.rows[id - 1];
      const save = `review-${reviewId}-${lastSave.number}`;
      return `${[cells.path, start.toFixed(3), end.toFixed(3), cells[verdict], save]}\r\n`;
    });
  const link = document.createElement("a");
  // Spreadsheets need the byte-order mark to detect UTF-8.
  link.href = URL.createObjectURL(new Blob(["\ufeff", pageData.header, ...lines], { type: "text/csv" }));
  link.download = "verdicts.csv";
  link.click();
  const rowCount = `${lines.length} ${lines.length === 1 ? "verdict" : "verdicts"}`;
  showStatus(`Downloaded verdicts.csv with ${rowCount} (right or wrong).`);
}

const store = {
  totals: null,
  download: downloadVerdicts,

  // Release 0.2.0 stored [index from 0, verdict], and this stores [id from 1, verdict, start, end].
  readLog: () =>
    (readStorage(pageData.storageKey) ?? []).map(([id, verdict, ...boundaries]) =>
      boundaries.length ? [id, verdict, ...boundaries] : [id + 1, verdict, ...getInterval(getCard(id + 1), "hit")],
    ),
  writeLog: async (log) => writeStorage(pageData.storageKey, log),
  completeBatch() {},
};

getElement("save").addEventListener("click", () => {
  enqueueAction(downloadVerdicts);
  returnFocus();
});
window.addEventListener("storage", () => loadLog()); // the same page in another tab
