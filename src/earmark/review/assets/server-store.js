// The store of `earmark annotate`: the server saves each verdict, and proposes the next batch.

async function postRequest(path, body = {}) {
  const response = await fetch(path + location.search, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => null);
  const content = await response?.json().catch(() => null);
  if (response?.ok && content) return content;
  throw new Error(
    content?.error ?? "The server has stopped. Run `earmark annotate` again, and open the address that it prints.",
  );
}

function showState({ totals, messages }) {
  store.totals = totals;
  getElement("messages").textContent = messages.join(" ");
}

// Input is dropped meanwhile, since it would mark hits that the user has not played.
async function runWithoutInput(status, action) {
  stopPlayback();
  showStatus(status);
  getElement("cards").inert = true;
  try {
    await action();
  } finally {
    getElement("cards").inert = false;
  }
}

const store = {
  totals: null,
  download: null,
  readLog: () => pageData.log,

  async writeLog(log, id) {
    const [, verdict, start, end] = log.findLast(([loggedId]) => loggedId === id) ?? [id, null, 0, 0];
    showState(await postRequest("/verdicts", { id, verdict, start, end }));
  },

  completeBatch: () =>
    runWithoutInput("Learning from the verdicts…", async () => {
      const batch = await postRequest("/batch");
      showState(batch);
      replaceCards(batch.cards);
      showStatus("This is a new batch.");
    }),
};

const finishSession = () =>
  runWithoutInput("Training the model…", async () => {
    const { message } = await postRequest("/finish");
    replaceCards("");
    document.querySelectorAll("header button, .filters, .shortcuts").forEach((element) => (element.hidden = true));
    getElement("no-matches").textContent = "You can close this page.";
    showStatus(message);
  });

showState(pageData);
getElement("finish").addEventListener("click", (event) => event.detail < 2 && enqueueAction(finishSession, true));
