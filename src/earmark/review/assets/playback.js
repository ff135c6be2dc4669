// Playback of one card's excerpt at a time. The page's scripts are joined, and this is the first.

const getElement = (id) => document.getElementById(id);
const pageData = JSON.parse(getElement("data").textContent);
const showStatus = (text) => (getElement("status").textContent = text);
const showError = (text) => Object.assign(getElement("error"), { textContent: text, hidden: !text });
// "excerpt" or "hit", as [start, end] in seconds of the recording.
const getInterval = (card, name) => JSON.parse(card.querySelector("figure").dataset[name]);

const player = getElement("player");
const playhead = Object.assign(document.createElement("div"), { className: "playhead" });
let playingCard = null;

function startPlayback(card, startFraction = 0) {
  stopPlayback();
  const button = card.querySelector(".play");
  const [start, end] = getInterval(card, "excerpt");
  const duration = (end - start) / card.querySelector("figure").dataset.speed;
  playingCard = card;
  button.textContent = "Stop";
  card.querySelector(".spectrogram").append(playhead);
  player.src = `data:audio/mpeg;base64,${button.dataset.audio}`;
  player.currentTime = startFraction * duration;
  player.play().catch((error) => {
    if (error.name === "AbortError") return; // stopped before playback started
    stopPlayback();
    showStatus("This browser could not play the excerpt.");
  });
  const updatePlayhead = () => {
    playhead.style.left = `${Math.min((100 * player.currentTime) / duration, 100)}%`;
    if (playingCard === card) requestAnimationFrame(updatePlayhead);
  };
  updatePlayhead();
}

function stopPlayback() {
  if (!playingCard) return;
  player.pause();
  playhead.remove();
  playingCard.querySelector(".play").textContent = "Play";
  playingCard = null;
}

const togglePlayback = (card) => (card === playingCard ? stopPlayback() : startPlayback(card));

player.addEventListener("ended", stopPlayback);
